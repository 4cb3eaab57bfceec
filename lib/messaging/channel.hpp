#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <vector>

#include <lamellar/config.hpp>
#include <lamellar/stats.hpp>

#include "executor/waiter.hpp"
#include "lib/messaging/command_queue.hpp"
#include "lib/messaging/deferred_runs.hpp"
#include "lib/messaging/group_table.hpp"
#include "lib/messaging/ledger.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// How LAMELLAR_BUFFER_BUDGET is divided.
struct Budget {
  explicit Budget(std::size_t total);

  std::size_t requests;    ///< Shipped and not yet released, before senders wait.
  std::size_t per_peer;    ///< Requests queued for one PE, before its senders wait.
  std::size_t follow_ups;  ///< Shipped and not yet released, before requests are held back.
  std::size_t brake;       ///< The same, before every PE holds its requests back.
  std::size_t open;        ///< Buffers that are being filled.
  std::size_t spare;       ///< Buffers kept for reuse.
  std::size_t transfers;   ///< Puts, gets and atomic operations under way.
  std::size_t deferred;    ///< Copies of messages that wait for `main` or for a lock.
  std::size_t locked;      ///< Operations that wait for an array's lock.
  std::size_t tasks;       ///< Tasks that have not started.
};

/// The command queue as the PE's threads share it: one lock, and the rules of flow control.
/// A failure of the network ends the job. Nothing here calls a higher layer.
class Channel {
 public:
  Channel(const Config& config, GroupTable& groups, Heap& heap, Lamella& lamella,
          const Doorbell& doorbell);

  void lock() noexcept { lock_.lock(); }
  bool try_lock() noexcept { return lock_.try_lock(); }
  void unlock() noexcept;

  // With the lock held.

  BufferPool& pool() noexcept { return pool_; }
  Port& port() noexcept { return queue_->port(); }

  /// Puts a small control batch in this PE's own inbox. A Completion may call it.
  void loop_back(Bytes batch) {
    queue_->receive_copy(groups_.world().my_rank, Lane::control, batch);
  }

  /// Whether a batch is better copied out than sent in the buffer that holds it.
  [[nodiscard]] bool prefers_copy(Lane lane, std::size_t size,
                                  const Buffer& buffer) const noexcept {
    return queue_->is_eager(lane, size) || size <= buffer.capacity() / 4;
  }
  void send(Pe pe, Lane lane, Bytes batch) noexcept;
  void send(Pe pe, Lane lane, BufferPtr buffer, std::size_t size) noexcept;

  /// Whether those who can wait should, before they send more on this lane.
  [[nodiscard]] bool congested(Pe pe, Lane lane) const noexcept;

  /// False when nothing happened.
  bool poll() noexcept;

  /// The next batch to run, control first; null when none may start. The caller gives each one
  /// to `put_back` or `consumed`, and in the end to `recycle`.
  Batch* take(const Admission& admission);
  void put_back(Batch& batch) noexcept { queue_->inbox(batch.lane).push_front(batch); }
  void consumed(Batch& batch) noexcept;

  /// What is put here, `take` gives to a thread that admits it.
  DeferredRuns& deferred() noexcept { return deferred_; }

  /// Lifts the brake, or sets it for the follow-ups that have been deferred.
  void review_brake() noexcept;
  void recycle(Batch& batch) noexcept { queue_->recycle(batch); }

  // Without the lock.

  /// Sends one run as a batch of its own, with a new pin on each of `pins`.
  void send_alone(Pe pe, Lane lane, const RunHeader& header, std::span<Pinnable* const> pins,
                  Payload payload);

  [[nodiscard]] Route route(Pe pe) const noexcept { return lamella_.route(pe); }
  void copy(Transfer::Direction direction, const PrivateBytes& bytes) noexcept;
  void deposit(const PrivateBytes& bytes, Completion& completion, const Note& batch) noexcept;
  /// Bytes go from this PE to that one by either, whichever of the two copies them.
  void count_direct(Pe pe, std::size_t bytes) noexcept;

  /// Waits until the lane is not congested, or has just been so.
  void wait_for_credit(Pe pe, Lane lane);

  /// Batches wait to be run, or commands to be sent.
  [[nodiscard]] bool has_backlog() const noexcept {
    return backlog_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] bool has_deferred_runs() const noexcept { return !deferred_.empty(); }
  [[nodiscard]] bool may_have_work() const noexcept {
    return has_backlog() || has_deferred_runs() || lamella_.may_have_work();
  }

  /// Sleeps until `take` or `poll` may have something, `interrupt` is called or the deadline.
  void listen(Admission admission, Deadline deadline);
  void interrupt() const noexcept { doorbell_.ring(); }

  /// True once every command has left this PE. Someone must poll meanwhile.
  bool drain();

  void add_counters(Stats& stats);
  [[nodiscard]] Ledger ledger();

  /// The answer to a message for `callee` has come from another PE.
  void redirect_answer(Pe callee, Pe source) noexcept;

  [[nodiscard]] const Budget& budget() const noexcept { return budget_; }

 private:
  struct CreditWaiter {
    Waiter waiter;
    Pe pe;
    Lane lane;
  };

  void count_batch(Pe pe, Lane lane, Bytes batch);
  void set_brake(bool on);
  [[nodiscard]] bool holds_requests_back() const noexcept {
    return queue_->held_bytes(Lane::follow_up) > budget_.follow_ups || queue_->is_braked();
  }
  [[nodiscard]] bool is_turn_of_requests() const noexcept;
  [[nodiscard]] IntrusiveQueue<Batch>* next_inbox(bool accept_requests) noexcept;

  Batch* take_deferred(Admission admission);
  bool defer_whole(Batch& batch, const Admission& admission);
  void begin(Batch& batch) noexcept;

  const Budget budget_;
  GroupTable& groups_;
  Lamella& lamella_;
  const Doorbell& doorbell_;

  alignas(64) std::atomic<bool> backlog_{false};
  alignas(64) SpinLock lock_;
  BufferPool pool_;
  const std::unique_ptr<CommandQueue> queue_;
  std::vector<CreditWaiter*> credit_waiters_;
  DeferredRuns deferred_{budget_.deferred};
  std::uint64_t follow_ups_in_a_row_ = 0;
  bool braking_ = false;
  Ledger ledger_;
  std::uint64_t credit_waits_ = 0;
};

/// Writes a payload that was measured at `size` bytes. Throws Error if it now takes more or fewer.
void write_payload(std::byte* at, std::size_t size, Payload payload);

}  // namespace lamellar::detail
