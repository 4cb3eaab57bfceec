#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include <lamellar/detail/messaging/outbox.hpp>

#include "lib/link/channel.hpp"
#include "lib/messaging/activity.hpp"
#include "lib/messaging/run_merger.hpp"

namespace lamellar::detail {

/// A message that has yet to be written.
struct Message {
  const TeamState& team;
  const Handler& handler;
  Payload payload;
};

/// One thread's buffers on one lane, by destination.
///
/// A buffer is a log with one writer, its owner. What the owner has published never changes, so
/// another thread can ship a copy while the owner is away. The channel's lock guards the rest; the
/// owner takes it only to get a buffer, to pin an object and to ship.
class Batcher {
 public:
  /// LAMELLAR_BATCHER.
  enum class Style : std::uint8_t {
    simple,   ///< Buffers are transport memory, and are sent as they are.
    direct,   ///< Buffers are private, and are copied out.
    team_am,  ///< Like `direct`, and the copy has one run for each team and handler.
  };

  struct Options {
    Style style = Style::simple;
    std::size_t buffer_size = 0;
    std::size_t largest_batched = 0;  ///< A larger message travels alone.
    std::size_t most_buffers = 0;

    /// `budget` is the memory that one batcher's buffers may take.
    static Options from(const Config& config, std::size_t budget, std::size_t num_pes);
  };

  Batcher(Channel& channel, Activity& activity, Lane lane, const TeamState& world, Options options);

  // For the owner.

  [[nodiscard]] Outbox* outboxes() noexcept { return boxes_.data(); }
  [[nodiscard]] Lane lane() const noexcept { return lane_; }

  /// Never waits. True if that shipped a batch. If it throws, the message has not been sent.
  bool append(Pe pe, const Message& message);

  void flush() noexcept {
    if (!filled_.empty()) flush_filled();
  }

  /// Whether the lane to `pe` was congested when a batch last left, or at the last `recheck`.
  [[nodiscard]] bool was_congested(Pe pe) const noexcept { return logs_[pe].congested; }
  bool recheck(Pe pe);

  // For any thread.

  /// False only if no buffer holds a message or a pin.
  [[nodiscard]] bool in_use() const noexcept { return in_use_.load(std::memory_order_acquire); }

  enum class Age : std::uint8_t {
    any,
    stale,  ///< Only where the previous call found messages too, and none have left since.
  };
  void ship_copies(Age age) noexcept {
    if (in_use()) ship_waiting(age);
  }

 private:
  /// How much of a log has been copied out: all before `run`, and `taken` of that run's body.
  struct Cursor {
    Extent run;
    Extent taken;
  };

  struct Log {
    // Under the channel's lock, which the owner needs only to change them.
    BufferPtr buffer;
    std::unique_ptr<std::byte[]> staging;  // in place of a buffer
    std::vector<Pinnable*> pins;
    // Under the channel's lock.
    Cursor copied;
    bool found_waiting = false;
    // The owner's.
    Extent body;  // what had been written when the open run's messages began
    bool filled = false;
    bool congested = false;
  };

  [[nodiscard]] std::size_t room(std::size_t pins) const noexcept {
    return options_.buffer_size - pin_run_size(pins);
  }
  bool take_buffer(Pe pe);
  void add_pins(Pe pe);
  void close_run(Pe pe) noexcept;
  void flush_filled() noexcept;
  void ship(Pe pe) noexcept;
  void ship_waiting(Age age) noexcept;
  void ship_copy(Pe pe) LAMELLAR_REQUIRES(channel_);
  void send_copy(Pe pe, Bytes batch) LAMELLAR_REQUIRES(channel_);
  void drop_buffer(Pe pe) LAMELLAR_REQUIRES(channel_);

  /// Orders destinations from the next PE round, so that PEs do not all begin with the same one.
  [[nodiscard]] std::size_t distance(Pe pe) const noexcept { return pe - my_pe_ - 1; }

  Channel& channel_;
  Activity& activity_;
  const Lane lane_;
  const Pe my_pe_;
  const Options options_;

  std::vector<Outbox> boxes_;
  std::vector<Log> logs_;
  std::vector<Pe> filled_;        // the owner's: written to since the last flush
  std::vector<Pinnable*> named_;  // the owner's: what the message being written refers to
  std::vector<Pe> buffered_ LAMELLAR_GUARDED_BY(channel_);  // by distance: those that have a buffer
  std::vector<std::byte> copy_ LAMELLAR_GUARDED_BY(channel_);
  RunMerger merger_ LAMELLAR_GUARDED_BY(channel_);
  std::atomic<bool> in_use_{false};
};

}  // namespace lamellar::detail
