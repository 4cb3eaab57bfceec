#pragma once

#include <cstdint>
#include <vector>

#include "executor/waiter.hpp"
#include "lib/link/budget.hpp"
#include "lib/link/command_queue.hpp"

namespace lamellar::detail {

/// Flow control: decides when senders wait, and when requests may not start. Not thread-safe.
class Credit {
 public:
  struct WaitingSender {
    Waiter waiter;
    Pe pe;
    Lane lane;
  };

  Credit(const Budget& budget, CommandQueue& queue) : budget_(budget), queue_(queue) {}

  /// Whether those who can wait should, before they send more on this lane.
  [[nodiscard]] bool congested(Pe pe, Lane lane) const noexcept {
    if (lane == Lane::follow_up) return holds_requests_back();
    return queue_.queued_bytes(pe, lane) > budget_.per_peer ||
           queue_.held_bytes(lane) > budget_.requests;
  }

  /// Whether the handlers of requests may not start, since what they send could not leave.
  [[nodiscard]] bool holds_requests_back() const noexcept {
    return queue_.held_bytes(Lane::follow_up) > budget_.follow_ups || queue_.is_braked();
  }

  /// The sender is woken once its lane is no longer congested.
  void add(WaitingSender& sender);

  /// After a poll that made progress.
  void wake_senders() noexcept {
    if (braking_) review_brake();
    if (!senders_.empty()) wake_uncongested();
  }

  /// Before a batch of follow-ups starts.
  void brake_if_flooded() noexcept {
    if (!braking_ && queue_.held_bytes(Lane::follow_up) > budget_.brake) set_brake(true);
  }

  /// Says whether too many follow-ups wait on this PE for locks, which is a reason to brake too.
  void note_deferred_follow_ups(bool are_too_many) noexcept;

  [[nodiscard]] bool is_braking() const noexcept { return braking_; }
  [[nodiscard]] std::uint64_t waits() const noexcept { return waits_; }

 private:
  void wake_uncongested() noexcept;
  void review_brake() noexcept;
  void set_brake(bool on) noexcept;

  const Budget& budget_;
  CommandQueue& queue_;
  std::vector<WaitingSender*> senders_;
  bool braking_ = false;
  bool too_many_deferred_ = false;
  std::uint64_t waits_ = 0;
};

}  // namespace lamellar::detail
