#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include <lamellar/detail/messaging/outbox.hpp>

#include "lib/link/aging.hpp"
#include "lib/link/channel.hpp"
#include "lib/messaging/activity.hpp"
#include "lib/messaging/handler_names.hpp"
#include "lib/messaging/open_budget.hpp"
#include "lib/messaging/routes.hpp"

namespace lamellar::detail {

/// A message that has yet to be written.
struct Message {
  TeamState& team;
  const Handler& handler;
  Payload payload;
};

/// One thread's buffers on one lane, with one for each PE that is a next hop. Its subclasses say
/// what a buffer holds: `direct_batcher.cpp` a batch, and `grid_batcher.cpp` records to be sorted.
///
/// A buffer is a log with one writer, its owner. What the owner has published never changes, so
/// another thread can ship a copy while the owner is away. A lock of its own guards the rest; the
/// owner takes it only to get a buffer, to pin an object and to ship. Nothing large is sorted or
/// copied under the channel's.
class Batcher {
 public:
  /// LAMELLAR_BATCHER. The grid has to sort its buffers, which makes all three like the last.
  enum class Style : std::uint8_t {
    simple,   ///< Buffers are transport memory, and are sent as they are.
    direct,   ///< Buffers are private, and are copied out.
    team_am,  ///< Like `direct`, and the copy has one run for each team and handler.
  };

  /// What all batchers of a PE share.
  struct Common {
    Common(const Config& config, Channel& channel, Activity& activity, const Routes* routes,
           std::size_t threads);

    /// A bit for each of one thread's batchers that is `in_use`, which only their owner writes.
    /// Setting one releases the batcher's tables. Clearing it releases the counts of what was
    /// shipped, which quiescence reads next.
    struct alignas(64) InUse {
      std::atomic<std::uint8_t> lanes{0};
    };

    [[nodiscard]] bool any_in_use() const noexcept {
      for (const InUse& own : in_use) {  // NOLINT(*-use-anyofallof): that is not inlined
        if (own.lanes.load(std::memory_order_acquire) != 0) return true;
      }
      return false;
    }

    Channel& channel;
    Activity& activity;
    const Routes* const routes;  ///< Null unless messages take the grid.
    const Style style;
    const std::size_t largest_batched;   ///< A larger message travels alone.
    const std::size_t largest_capacity;  ///< Of a buffer.
    OpenBudget budget;                   ///< Under the channel's lock.
    std::vector<InUse> in_use;           ///< By thread, and last for those that the user made.
  };

  static std::unique_ptr<Batcher> make(Common& common, Lane lane, std::size_t thread);

  Batcher(const Batcher&) = delete;
  Batcher& operator=(const Batcher&) = delete;
  virtual ~Batcher() = default;

  // For the owner.

  /// Before the first message. A thread that never sends needs no tables.
  void make_tables();
  [[nodiscard]] bool has_tables() const noexcept { return !logs_.empty(); }

  /// Lets the calling thread's inline sends write to these buffers.
  void select() const noexcept {
    current_outboxes = direct_boxes_;
    current_grid_outboxes = &grid_boxes_;
  }

  [[nodiscard]] Lane lane() const noexcept { return lane_; }

  /// Never waits. True if that shipped a batch. If it throws, the message has not been sent.
  virtual bool append(Pe pe, const Message& message) = 0;

  [[nodiscard]] bool is_filled() const noexcept { return filled_count_ != 0; }

  void flush() noexcept {
    if (is_filled()) return flush_filled();
    note_wait();
  }
  /// In place of a `flush` that has nothing to send.
  void note_wait() noexcept {
    if (habit_ == Habit::has_sent_lone) habit_ = Habit::sends_lone;
  }

  /// Whether the message is likely to be all that the owner sends before it next flushes. For a
  /// request, that was so the last time.
  [[nodiscard]] bool would_be_lone(const Handler& handler) const noexcept {
    if (is_filled() || common_.routes != nullptr) return false;
    return handler.kind == RunKind::reply ||
           (handler.kind == RunKind::request && habit_ == Habit::sends_lone);
  }
  /// In place of `append` for such a message, which then passes through no buffer.
  void send_lone(Pe pe, const Message& message);
  /// Tries to write such a message straight into a fastbox. `Own` is this batcher's lane.
  template <Lane Own>
  [[gnu::always_inline]] bool try_send_lone(TeamState& team, Pe pe, const Handler& handler,
                                            const PlainMessage& message) {
    static_assert(run_size(PlainMessage::capacity) <= Fastbox::in_first_line);
    LAMELLAR_ASSERT(lane_ == Own);
    FastboxPair* const fastbox = channel_.fast_path().find(pe, Own);
    const CodeId id = handler.id.load(std::memory_order_relaxed);
    // A team but the world needs a pin.
    if (fastbox == nullptr || team.owner != nullptr || channel_.is_detailed() || id == CodeId{})
      return false;
    habit_ = Habit::has_sent_lone;
    lone_callee_ = fastbox;
    constexpr RunKind kind = Own == Lane::request ? RunKind::request : RunKind::reply;
    return channel_.fast_path().send(
        *fastbox, Own, run_size(message.size), [&team] { Activity::start(team.messages); },
        [&](std::byte* at) __attribute__((always_inline)) {
          RunWords::of(id, TeamId::world, kind, handler.is_users, Extent::of(1, message.size))
              .write(at);
          write_fixed(at, message.room);
        });
  }

  /// Like `note_wait`. If a lone request has gone by a fastbox since the last wait, it gives that
  /// fastbox, and else null.
  [[nodiscard]] FastboxPair* take_lone_callee() noexcept {
    if (habit_ != Habit::has_sent_lone) return nullptr;
    habit_ = Habit::sends_lone;
    return lone_callee_;
  }

  /// Whether the lane to `pe` was congested when a batch last left, or at the last `recheck`.
  /// A large message to any PE counts too, as it may have spent the budget of all.
  [[nodiscard]] bool was_congested(Pe pe) const noexcept {
    return last_was_congested_ || logs_[hop_to(pe)].congested;
  }
  bool recheck(Pe pe);

  // For any thread.

  /// False only if no buffer holds a message or a pin.
  [[nodiscard]] bool in_use() const noexcept {
    return (in_use_.lanes.load(std::memory_order_acquire) & own_bit()) != 0;
  }

  enum class Age : std::uint8_t {
    any,
    stale,  ///< For the progress thread's ticks: only those that have waited long enough.
  };
  void ship_copies(Age age) noexcept {
    if (in_use()) ship_waiting(age);
  }

 protected:
  /// Numbers a next hop: by its PE or, on the grid, by its column.
  using HopIndex = std::uint32_t;
  static constexpr HopIndex no_hop = ~HopIndex{0};

  struct Log {
    // Under the batcher's lock, which the owner needs only to change them.
    BufferPtr buffer;
    std::unique_ptr<std::byte[]> staging;  ///< In place of a buffer.
    std::vector<Pinnable*> pins;
    std::uint32_t capacity = 0;
    // Under the batcher's lock.
    HopIndex older = no_hop;  ///< Those that have a buffer form a list.
    HopIndex newer = no_hop;
    Extent copied;     ///< How much has been shipped as copies.
    Extent copy_from;  ///< Where the run or the context begins that `copied` ends in.
    Aging aging;
    // The owner's.
    Extent open;  ///< Where the open run or the current context begins.
    bool filled = false;
    bool congested = false;
  };

  Batcher(Common& common, Lane lane, std::size_t thread);

  static RunHeader header_of(const Message& message, Extent extent) {
    const Handler& handler = message.handler;
    CodeId id = handler.id.load(std::memory_order_relaxed);
    if (id == CodeId{}) [[unlikely]] {
      id = identify(handler);
    }
    return RunHeader{id, message.team.id, handler.kind, handler.is_users, extent};
  }

  /// Gives the message's size, and lists in `named_` what it refers to. Throws Error if that
  /// cannot go to the PE.
  std::size_t measure(Pe pe, const Message& message) {
    named_.clear();
    if (message.team.owner != nullptr) {
      message.team.require_member();
      named_.push_back(message.team.owner);
    }
    Writer measured(named_);
    message.payload(measured);
    for (const Pinnable* object : named_) object->check_receiver(pe);
    return message_size(measured.size());
  }

  /// For a message that is too large for a buffer. Gives true, as `append` then does.
  bool send_alone(Pe pe, const Message& message, std::size_t size);

  /// Ships the buffer if it holds anything, and leaves one of at least that size in its place. True
  /// if that shipped a batch.
  bool renew_buffer(HopIndex hop, std::size_t least);
  void drop_buffer(HopIndex hop) LAMELLAR_REQUIRES(lock_, channel_);

  /// After a message has been written and before it is published: pins what it refers to.
  void note_written(HopIndex hop) {
    if (!std::exchange(logs_[hop].filled, true)) {
      filled_[filled_count_++] = hop;
      set_in_use(true);
    }
    if (!named_.empty()) add_pins(hop);
  }

  /// How far the inline path may fill a log that has so much room. Replies share a handler whatever
  /// their size, so it must stop before one could pass the threshold.
  [[nodiscard]] std::size_t inline_limit(const Message& message, Extent written,
                                         std::size_t room) const noexcept {
    if (message.handler.kind != RunKind::reply) return room;
    return std::min(room, written.bytes() + common_.largest_batched);
  }

  /// The last step of `send_log`.
  void reset(HopIndex hop, Pe pe) LAMELLAR_REQUIRES(lock_, channel_) {
    Log& log = logs_[hop];
    boxes_[hop].written.store({}, std::memory_order_relaxed);
    log.copied = log.copy_from = {};
    log.aging = {};
    log.congested = channel_.credit().congested(pe, lane_);
    if (!account_.has_room_for(0) && log.capacity != 0) drop_buffer(hop);
  }

  Common& common_;
  Channel& channel_;
  const Lane lane_;
  SpinLock lock_{LockRank::batcher};
  std::vector<Outbox> boxes_;
  std::vector<Log> logs_;
  std::vector<Pinnable*> named_;  // the owner's: what the message being written refers to
  std::size_t buffer_size_ = 0;   // the owner's: of the last that it took

 private:
  enum class Habit : std::uint8_t { batches, sends_lone, has_sent_lone };

  /// From the owner: sends all that has not been copied. A log that is sent as it is takes its
  /// pins along. `is_all` says that the owner has nothing else to send, and is about to wait.
  virtual void send_log(HopIndex hop, bool is_all) = 0;
  /// From any thread: sends a copy of what has been published since the last, with new pins.
  virtual void send_copy(HopIndex hop) LAMELLAR_REQUIRES(lock_) = 0;

  [[nodiscard]] unsigned own_bit() const noexcept { return 1U << static_cast<unsigned>(lane_); }
  void set_in_use(bool is_in_use) noexcept {
    const unsigned others = in_use_.lanes.load(std::memory_order_relaxed) & ~own_bit();
    in_use_.lanes.store(static_cast<std::uint8_t>(others | (is_in_use ? own_bit() : 0)),
                        std::memory_order_release);
  }
  [[nodiscard]] HopIndex hop_to(Pe pe) const noexcept {
    return grid_boxes_.routes != nullptr ? grid_boxes_.routes[pe].column
                                         : static_cast<HopIndex>(pe);
  }
  void add_buffer(HopIndex hop, std::size_t size) LAMELLAR_REQUIRES(lock_, channel_);
  void send_unbuffered(Pe pe, const Message& message, std::size_t size);
  void add_pins(HopIndex hop);
  void note_demand() noexcept LAMELLAR_REQUIRES(channel_);
  void choose_buffer_size() noexcept LAMELLAR_REQUIRES(channel_);
  void end_demand() noexcept;
  void flush_filled() noexcept;
  void ship(HopIndex hop, bool is_all = false) noexcept;
  void release_pins(HopIndex hop) noexcept;
  void ship_waiting(Age age) noexcept;

  Outbox* direct_boxes_ = nullptr;
  GridOutboxes grid_boxes_;
  std::vector<HopIndex> filled_;  // the owner's: written to since the last flush
  std::size_t filled_count_ = 0;
  Habit habit_ = Habit::batches;        // the owner's
  FastboxPair* lone_callee_ = nullptr;  // the owner's: while it `has_sent_lone`
  bool last_was_congested_ = false;     // the owner's
  bool is_busy_ = false;                // the owner's: it has told `account_` of demand
  OpenBudget::Account account_ LAMELLAR_GUARDED_BY(channel_);
  HopIndex oldest_ LAMELLAR_GUARDED_BY(lock_) = no_hop;
  HopIndex newest_ LAMELLAR_GUARDED_BY(lock_) = no_hop;
  Common::InUse& in_use_;
};

std::unique_ptr<Batcher> make_direct_batcher(Batcher::Common& common, Lane lane,
                                             std::size_t thread);
std::unique_ptr<Batcher> make_grid_batcher(Batcher::Common& common, Lane lane, std::size_t thread);

}  // namespace lamellar::detail
