#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include <lamellar/config.hpp>
#include <lamellar/detail/link/pending_op.hpp>
#include <lamellar/detail/support/intrusive_queue.hpp>
#include <lamellar/stats.hpp>

#include "backends/port.hpp"
#include "lib/link/batch.hpp"
#include "lib/link/brake.hpp"
#include "lib/link/rendezvous.hpp"

namespace lamellar::detail {

/// What tells the seven command queues apart.
struct QueueParameters {
  static constexpr std::size_t several_slots = 4;

  Transfer::Direction protocol = Transfer::Direction::get;
  std::size_t slots = 1;                ///< Commands in flight for each peer and virtual channel.
  std::size_t buffers_per_command = 1;  ///< The most that one announcement lists.
  bool eager = false;                   ///< Small batches ride in the command.
  std::size_t fetch_budget = 0;         ///< Bytes copied from peers and unread, for each lane.

  static QueueParameters from(const Config& config);
};

/// Carries batches between PEs. The sender announces a filled buffer, a subclass's protocol moves
/// its bytes, and the receiver releases it once its handlers have all started. A slot stays taken
/// until then, which is the credit that keeps a sender from outrunning its receiver. Not
/// thread-safe.
class CommandQueue : private CommandSink {
 public:
  CommandQueue(Lamella& lamella, BufferPool& pool, Pe my_pe, std::size_t num_pes,
               QueueParameters parameters);
  CommandQueue(const CommandQueue&) = delete;
  CommandQueue& operator=(const CommandQueue&) = delete;
  virtual ~CommandQueue() = default;

  [[nodiscard]] Port& port() noexcept { return port_; }

  /// That of a command with a control batch, which need not have come from a queue.
  static constexpr std::uint16_t control_header() noexcept {
    return static_cast<std::uint16_t>(header_of(Kind::eager, Lane::control, 0));
  }

  // Sending never waits: what has no slot is queued.

  /// Whether `send_copy` would spare the batch a buffer.
  [[nodiscard]] bool is_eager(Lane lane, std::size_t size) const noexcept {
    return size <= max_command_payload && (parameters_.eager || lane == Lane::control);
  }
  /// Whether a batch is better copied out than sent in the buffer that holds it.
  [[nodiscard]] bool prefers_copy(Lane lane, std::size_t size,
                                  const Buffer& buffer) const noexcept {
    return is_eager(lane, size) || buffer.is_too_large_for(size);
  }
  void send_copy(Pe pe, VirtualChannel channel, Bytes batch);
  void send_buffer(Pe pe, VirtualChannel channel, BufferPtr buffer, std::size_t size);

  /// Writes to a peer's private memory, and delivers a control batch once the bytes have landed.
  void put_notify(const PrivateBytes& bytes, Completion& completion, const CompletionData& batch);

  /// The memory held by batches that wait for a slot to `pe`.
  [[nodiscard]] std::size_t queued_bytes(Pe pe, VirtualChannel channel) const noexcept {
    return peers_[pe] ? peers_[pe]->channels[channel].queued_bytes : 0;
  }
  [[nodiscard]] bool has_free_slot(Pe pe, VirtualChannel channel) const noexcept {
    return !peers_[pe] || peers_[pe]->channels[channel].slots_taken < parameters_.slots;
  }
  /// Whether the peer has taken all its slots or, where it has many, several.
  [[nodiscard]] bool is_behind(Pe pe, VirtualChannel channel) const noexcept {
    return peers_[pe] && peers_[pe]->channels[channel].slots_taken >=
                             std::min(parameters_.slots, QueueParameters::several_slots);
  }
  [[nodiscard]] bool has_contacted(Pe pe) const noexcept { return peers_[pe] != nullptr; }
  /// The memory held by batches that wait for a slot or for their release.
  [[nodiscard]] std::size_t held_bytes(VirtualChannel channel) const noexcept {
    return held_bytes_[channel];
  }

  /// Asks every PE to hold its requests back, or takes that back.
  void apply_brake(bool on);
  [[nodiscard]] bool is_braked() const noexcept { return brake_.is_on(); }
  /// The job is quiet for good, so that no word of the brake need go on, and none may.
  void end_braking() noexcept { spreads_brake_ = false; }

  /// False when nothing happened.
  bool poll();
  [[nodiscard]] bool must_retry() const noexcept { return port_.must_retry(); }

  /// Puts a batch that would fit a command in the inbox.
  Batch& receive_copy(Pe source, VirtualChannel channel, Bytes bytes);

  /// Batches that have arrived. For each one that it takes out, the caller calls `started`,
  /// `consumed` once it needs the bytes no more, and `recycle`.
  IntrusiveQueue<Batch>& inbox(Lane lane) noexcept {
    return inboxes_[static_cast<std::size_t>(lane)];
  }
  /// The same for those that have made only their first hop.
  IntrusiveQueue<Batch>& to_forward() noexcept { return to_forward_; }
  void started(const Batch& batch);
  void consumed(Batch& batch);
  void recycle(Batch& batch) noexcept {
    if (!batch.copy.empty()) batch.copy = std::vector<std::byte>();
    if (spare_count_ == most_spare_batches) return destroy(batch);
    spare_batches_.push_front(batch);
    ++spare_count_;
  }

  /// A batch with no bytes yet, to be recycled like the others.
  Batch& new_batch(Pe source, VirtualChannel channel, std::uint64_t ticket);

  void add_counters(Stats& stats) const noexcept;

 protected:
  /// An announced buffer on its way to the inbox.
  struct Fetch final : Completion, PendingOp {
    Fetch(Batch& batch, std::string_view key, std::uint64_t size)
        : PendingOp(Kind::batch), batch(&batch), key(key), size(size) {}
    void on_complete() noexcept override { done = true; }

    Batch* batch;
    std::string key;
    std::uint64_t size;
    bool done = false;
  };

  /// Gives the batch a buffer of its own. False while its lane has too much that is unread, or the
  /// buffer has yet to be registered.
  bool make_room(Fetch& fetch);

  /// A buffer that this PE has announced and that has not been released.
  [[nodiscard]] const Buffer& announced(std::uint64_t ticket) const {
    return *announced_.at(ticket).buffer;
  }

  /// Sends a command to the peer's `on_step`.
  void send_step(Pe pe, Bytes payload);

  Stats counters_;

 private:
  friend class Rendezvous;

  /// What the receiver must be told of a buffer besides its size.
  [[nodiscard]] virtual std::string_view key_to_announce(const Buffer& buffer) const = 0;
  /// Starts to bring the bytes. False if it must be tried again when a batch has been consumed.
  virtual bool start_fetch(Fetch& fetch) = 0;
  /// Called inside the lamella's poll, and so must leave any calls of it to `advance`.
  virtual void on_step(Pe /*source*/, Reader& /*in*/) {}
  /// After each poll while buffers are announced. False when nothing happened.
  virtual bool advance() { return false; }

  enum class Kind : std::uint8_t {
    eager,
    announce,
    release,
    credit,
    step,
    brake,
    unbrake,
    rts,
    fin
  };

  /// A byte for each virtual channel that has credit, from the lowest.
  using Credits = std::uint64_t;
  static_assert(VirtualChannel::credited <= 6);

  /// Every command gives back the slots of the eager batches that have started since the last.
  static constexpr std::uint64_t header_of(Kind kind, VirtualChannel channel,
                                           Credits credits) noexcept {
    return static_cast<std::uint64_t>(kind) | static_cast<std::uint64_t>(channel.lane) << 8 |
           static_cast<std::uint64_t>(channel.hop) << 12 | credits << 16;
  }

  struct Outgoing {
    BufferPtr buffer;
    std::size_t size = 0;
    std::vector<std::byte> eager;
  };

  struct Announced {
    BufferPtr buffer;
    std::shared_ptr<std::size_t> unreleased;  // in its command, where that listed several
  };

  struct ChannelState {
    std::list<Outgoing> queued;
    std::size_t queued_bytes = 0;
    std::size_t slots_taken = 0;
  };

  struct Peer {
    PerChannel<ChannelState> channels;
    Credits credits_owed = 0;
    bool has_credit = false;  // is listed in `credited_`
  };

  static constexpr std::size_t most_spare_batches = 32;

  Peer& peer(Pe pe);
  void add_peer(Pe pe);
  Batch& allocate_batch();
  void send_in_buffer(Pe pe, VirtualChannel channel, Bytes batch);
  void queue_copy(ChannelState& state, VirtualChannel channel, Bytes batch);
  void spread_brake();
  void deliver(Batch& batch) noexcept;
  void destroy(Batch& batch) noexcept;
  void send_command(Pe pe, Kind kind, VirtualChannel channel, Bytes payload);
  void send_rendezvous(Pe pe, Kind kind, Bytes payload);
  void fill_slots(Pe pe, VirtualChannel channel);
  void announce(Pe pe, VirtualChannel channel);

  void on_command(Pe source, std::uint64_t header, Bytes payload) override;
  void on_protocol_command(Pe source, Kind kind, VirtualChannel channel, Bytes payload);
  void take_credits(Pe pe, Credits credits);
  void on_announce(Pe source, VirtualChannel channel, Bytes payload);
  void on_release(Pe source, VirtualChannel channel, Bytes payload);
  void free_slots(Pe pe, Peer& state, ChannelState& channel, std::size_t slots);
  bool advance_fetches();

  BufferPool& pool_;
  const Pe my_pe_;
  const QueueParameters parameters_;
  Port port_;
  Rendezvous rendezvous_{*this, pool_};
  std::vector<std::unique_ptr<Peer>> peers_;  // made on first use

  std::unordered_map<std::uint64_t, Announced> announced_;  // by ticket
  std::uint64_t last_ticket_ = 0;
  PerChannel<std::size_t> held_bytes_{};
  Brake brake_;
  bool spreads_brake_ = true;

  // What a poll has learnt and acts on once the lamella has returned.
  std::vector<Pe> credited_;
  std::vector<BufferPtr> released_;
  PerChannel<std::list<Fetch>> offered_;

  std::list<Fetch> fetching_;
  std::size_t unfetched_ = 0;  // offered or fetching
  PerChannel<std::size_t> fetched_bytes_{};

  std::array<IntrusiveQueue<Batch>, 3> inboxes_;  // by lane
  IntrusiveQueue<Batch> to_forward_;
  std::vector<std::unique_ptr<Batch>> batches_;
  IntrusiveQueue<Batch> spare_batches_;
  std::size_t spare_count_ = 0;
};

/// The queue whose protocol the parameters name.
std::unique_ptr<CommandQueue> make_command_queue(Lamella& lamella, BufferPool& pool, Pe my_pe,
                                                 std::size_t num_pes, QueueParameters parameters);

}  // namespace lamellar::detail
