#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include <lamellar/config.hpp>
#include <lamellar/stats.hpp>

#include "backends/fastbox.hpp"
#include "executor/waiter.hpp"
#include "lib/link/command_queue.hpp"
#include "lib/link/fast_path.hpp"
#include "lib/link/forwarder.hpp"
#include "lib/link/inboxes.hpp"
#include "lib/link/traffic_stats.hpp"
#include "lib/support/causality.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// Is told of the messages that leave, for each of which a reply or an acknowledgement will come.
class MessageCounter {
 public:
  /// It is called under the channel's lock.
  virtual void count_sent(TeamId team, std::uint64_t messages) = 0;

 protected:
  ~MessageCounter() = default;
};

/// Room for a batch or a bundle, which is written with the channel's lock free and then sent.
class Draft {
 public:
  [[nodiscard]] std::byte* data() noexcept { return buffer_ ? buffer_->data() : eager_.data(); }

 private:
  friend class Channel;

  // NOLINTNEXTLINE(*-member-init): filled as used
  Draft(std::size_t size, BufferPtr buffer) noexcept : size_(size), buffer_(std::move(buffer)) {}

  std::size_t size_;
  BufferPtr buffer_;
  std::array<std::byte, max_command_payload> eager_;
};

/// One hop to each other PE, as this PE's threads share it: the command queue, its credit, its
/// inboxes and its forwarder, behind one lock. A failure of the network ends the job.
class LAMELLAR_CAPABILITY Channel {
 public:
  Channel(const Config& config, Pe my_pe, const Grid& grid, MessageCounter& counter, Heap& heap,
          Lamella& lamella, const Doorbell& doorbell);

  void lock() noexcept LAMELLAR_ACQUIRE() LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
    lock_.lock();
    causality::before_sending();
  }
  [[nodiscard]] bool try_lock() noexcept LAMELLAR_TRY_ACQUIRE(true) {
    if (!lock_.try_lock()) return false;
    causality::before_sending();
    return true;
  }
  /// What was sent to a network under the lock leaves after it.
  void unlock() noexcept LAMELLAR_RELEASE() LAMELLAR_NO_THREAD_SAFETY_ANALYSIS;
  void assert_held() const noexcept LAMELLAR_ASSERT_CAPABILITY() { lock_.assert_held(); }

  BufferPool& pool() noexcept LAMELLAR_REQUIRES(this) { return pool_; }
  Port& port() noexcept LAMELLAR_REQUIRES(this) { return queue_->port(); }
  Inboxes& inboxes() noexcept LAMELLAR_REQUIRES(this) { return inboxes_; }
  [[nodiscard]] const Credit& credit() const noexcept LAMELLAR_REQUIRES(this) { return credit_; }

  /// Puts a small control batch in this PE's own inbox. A Completion may call it.
  void loop_back(Bytes batch) LAMELLAR_REQUIRES(this) {
    queue_->receive_copy(my_pe_, Lane::control, batch);
  }

  /// Whether a batch is better copied out than sent in the buffer that holds it.
  [[nodiscard]] bool prefers_copy(Lane lane, std::size_t size, const Buffer& buffer) const noexcept
      LAMELLAR_REQUIRES(this) {
    return queue_->prefers_copy(lane, size, buffer);
  }
  [[nodiscard]] bool has_contacted(Pe pe) const noexcept LAMELLAR_REQUIRES(this) {
    return queue_->has_contacted(pe);
  }
  void send(Pe pe, Lane lane, Bytes batch) noexcept LAMELLAR_REQUIRES(this);
  void send(Pe pe, Lane lane, BufferPtr buffer, std::size_t size) noexcept LAMELLAR_REQUIRES(this);

  /// `may_hold_locks` is as for `take_buffer`. Throws OutOfMemory.
  Draft draft(std::size_t size, bool may_hold_locks) LAMELLAR_EXCLUDES(this) {
    return {size, size > max_command_payload ? take_buffer(size, may_hold_locks) : nullptr};
  }
  /// It holds a bundle if this is its first hop on the grid, and else a batch.
  void send(Pe pe, VirtualChannel channel, Draft& draft) noexcept LAMELLAR_REQUIRES(this);

  /// Sends a small control batch with no pins. On the grid it waits for company, and is forwarded.
  void send_routed(Pe pe, Bytes batch) noexcept LAMELLAR_REQUIRES(this);

  /// Comes before a poll. If the network has moved, it is true, and the caller must then poll.
  [[nodiscard]] bool progress() noexcept LAMELLAR_EXCLUDES(this) {
    return has_network_ && progress_network();
  }
  [[nodiscard]] bool has_network() const noexcept { return has_network_; }

  /// False when nothing happened. It lets go of the lock while it forwards a large bundle.
  bool poll() noexcept LAMELLAR_REQUIRES(this);

  /// The batch's bytes are no longer needed, so its sender may reuse their buffer.
  void consumed(Batch& batch) noexcept LAMELLAR_REQUIRES(this);

  void recycle(Batch& batch) noexcept LAMELLAR_REQUIRES(this) { queue_->recycle(batch); }

  /// Does what the pool has put off. The thread must hold no lock.
  void do_slow_work() noexcept LAMELLAR_EXCLUDES(this);

  /// A buffer from the pool. It is registered at once if the thread can hold no lock, so that a
  /// refusal goes to the caller. Throws OutOfMemory.
  BufferPtr take_buffer(std::size_t size, bool may_hold_locks) LAMELLAR_EXCLUDES(this);

  /// For the calls that need not be serialised.
  [[nodiscard]] Lamella& lamella() const noexcept { return lamella_; }

  /// Null unless there are PEs on this host. They carry control batches, and need no lock.
  [[nodiscard]] Fastboxes* fastboxes() const noexcept { return fastboxes_; }
  [[nodiscard]] FastboxPair* fastbox(Pe pe) const noexcept {
    return fastboxes_ != nullptr ? fastboxes_->find(pe) : nullptr;
  }

  [[nodiscard]] FastPath& fast_path() noexcept { return fast_path_; }

  /// Whether a request from the fast path may start at once, ahead of no other and against no
  /// brake. If not, `put_off` moves it to the inbox.
  [[nodiscard]] bool is_clear() const noexcept {
    return !has_backlog() && !holds_requests_back_.load(std::memory_order_relaxed) &&
           !has_deferred_runs();
  }
  void put_off(FastboxPair& source, const LoneBatch& request) LAMELLAR_EXCLUDES(this);

  /// Whether the statistics tell of each batch.
  [[nodiscard]] bool is_detailed() const noexcept { return is_detailed_; }
  /// For each batch that the fast path has sent, and that has run straight from it.
  void note_sent(Pe pe, const LoneBatch& batch) LAMELLAR_EXCLUDES(this) {
    if (is_detailed_) detail_sent(pe, batch.bytes());
  }
  void note_received(const LoneBatch& batch) LAMELLAR_EXCLUDES(this) {
    if (is_detailed_) detail_received(batch.bytes());
  }

  /// Sends one run as a batch of its own, with a new pin on each of `pins`. True if the lane is
  /// then congested.
  bool send_alone(Pe pe, Lane lane, const RunHeader& header, std::span<Pinnable* const> pins,
                  Payload payload) LAMELLAR_EXCLUDES(this);

  [[nodiscard]] Capabilities capabilities(Pe pe) const noexcept {
    return lamella_.capabilities(pe);
  }
  void put_notify(const PrivateBytes& bytes, Completion& completion,
                  const CompletionData& batch) noexcept LAMELLAR_EXCLUDES(this);
  /// Registers memory and lets go of it again, which leaves it in the network library's cache.
  void cache_registration(std::span<std::byte> bytes, Transfer::Direction direction,
                          Completion& completion) noexcept LAMELLAR_EXCLUDES(this);
  /// Adds bytes that are copied directly from this PE to that one to the traffic matrix.
  void count_direct(Pe pe, std::size_t bytes) noexcept LAMELLAR_EXCLUDES(this);

  /// Waits until the lane is not congested, or has just been so.
  void wait_for_credit(Pe pe, Lane lane) LAMELLAR_EXCLUDES(this);

  /// Batches wait to be run, commands to be sent, or buffers to be registered or freed.
  [[nodiscard]] bool has_backlog() const noexcept {
    return backlog_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] bool has_deferred_runs() const noexcept LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
    return inboxes_.has_deferred_runs();
  }
  /// False only if neither a poll nor the inboxes would give anything, without more `progress`.
  [[nodiscard]] bool may_have_work() const noexcept {
    return has_backlog() || has_deferred_runs() || lamella_.may_have_work() ||
           has_blocked_bundles();
  }

  /// Whether it has bundles for `flush_bundles` or `tick_bundles`.
  [[nodiscard]] bool has_open_bundles() const noexcept LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
    return forwarder_ && forwarder_->has_open_bundles();
  }
  [[nodiscard]] bool has_blocked_bundles() const noexcept LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
    return forwarder_ && forwarder_->has_blocked_bundles();
  }
  /// See `Forwarder::flush` and `Forwarder::tick`.
  void flush_bundles() noexcept LAMELLAR_EXCLUDES(this);
  void tick_bundles() noexcept LAMELLAR_EXCLUDES(this);

  /// Sleeps until `take` or `poll` may have something, `interrupt` is called or the deadline.
  void listen(const Admission& admission, Deadline deadline) LAMELLAR_EXCLUDES(this);
  void interrupt() const noexcept { doorbell_.ring(); }

  /// True once every command has left this PE. Someone must poll meanwhile.
  bool drain() LAMELLAR_EXCLUDES(this);

  void add_counters(Stats& stats) LAMELLAR_EXCLUDES(this);
  [[nodiscard]] TrafficStats traffic() LAMELLAR_EXCLUDES(this);

  /// The answer to a message for `callee` has come from another PE.
  void redirect_answer(Pe callee, Pe source) noexcept LAMELLAR_EXCLUDES(this);

  [[nodiscard]] const Budget& budget() const noexcept { return budget_; }
  [[nodiscard]] bool is_on_grid() const noexcept { return static_cast<bool>(forwarder_); }
  [[nodiscard]] const Grid& grid() const noexcept { return grid_; }
  [[nodiscard]] Pe my_pe() const noexcept { return my_pe_; }

 private:
  bool progress_network() noexcept;
  bool forward() LAMELLAR_REQUIRES(this);
  void detail_sent(Pe pe, Bytes batch) LAMELLAR_EXCLUDES(this);
  void detail_received(Bytes batch) LAMELLAR_EXCLUDES(this);
  void count_batch(Pe pe, Lane lane, Bytes batch) LAMELLAR_REQUIRES(this);
  void count_parcel(Pe pe, Lane lane, Bytes runs) LAMELLAR_REQUIRES(this);

  const Budget budget_;
  const Pe my_pe_;
  const Grid& grid_;
  MessageCounter& counter_;
  Lamella& lamella_;
  const bool has_network_ = lamella_.has_network();
  Fastboxes* const fastboxes_ = lamella_.fastboxes(FastboxUse::steps);
  FastPath fast_path_;
  const bool is_detailed_;
  const Doorbell& doorbell_;

  // Both are hints, which `unlock` keeps.
  alignas(64) std::atomic<bool> backlog_{false};
  std::atomic<bool> holds_requests_back_{false};
  alignas(64) SpinLock lock_{LockRank::channel};
  BufferPool pool_ LAMELLAR_GUARDED_BY(this);
  const std::unique_ptr<CommandQueue> queue_ LAMELLAR_PT_GUARDED_BY(this);
  const std::unique_ptr<Forwarder> forwarder_ LAMELLAR_PT_GUARDED_BY(this);  // only on the grid
  TrafficStats traffic_ LAMELLAR_GUARDED_BY(this);
  Credit credit_ LAMELLAR_GUARDED_BY(this);
  Inboxes inboxes_ LAMELLAR_GUARDED_BY(this);
};

/// Writes a payload that was measured at `size` bytes. Throws Error if it now takes more or fewer.
inline void write_payload(std::byte* at, std::size_t size, Payload payload) {
  Writer out(std::span(at, size));
  payload(out);
  if (message_size(out.size()) != message_size(size)) Writer::throw_unsteady();
}

/// Writes a batch of one run, with a new pin on each of `pins`.
[[gnu::always_inline]] inline void write_alone(std::byte* at, const RunHeader& header,
                                               std::span<Pinnable* const> pins, Payload payload) {
  std::memcpy(at, &header, sizeof header);
  write_payload(at + sizeof header, header.extent.bytes(), payload);
  write_pin_run(at + run_size(header.extent.bytes()), pins);
  for (Pinnable* object : pins) object->pin();
}

}  // namespace lamellar::detail
