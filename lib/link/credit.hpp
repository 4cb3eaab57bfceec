#pragma once

#include <cstdint>
#include <vector>

#include "executor/waiter.hpp"
#include "lib/bootstrap/grid.hpp"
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

  /// `grid` is null unless messages take it.
  Credit(const Budget& budget, CommandQueue& queue, const Grid* grid, Pe my_pe)
      : budget_(budget), queue_(queue), grid_(grid), my_pe_(my_pe) {}

  /// Whether those who can wait should, before they send more on this lane.
  [[nodiscard]] bool congested(Pe pe, Lane lane) const noexcept {
    if (lane == Lane::follow_up) return holds_requests_back();
    return queue_.queued_bytes(pe, lane) > budget_.per_peer || own_bytes(lane) > budget_.requests ||
           (grid_ != nullptr && queue_.queued_bytes(grid_->next_hop(my_pe_, pe),
                                                    {lane, Hop::first}) > budget_.per_peer);
  }

  /// Whether the handlers of requests may not start, since what they send could not leave.
  [[nodiscard]] bool holds_requests_back() const noexcept {
    return own_bytes(Lane::follow_up) > budget_.follow_ups || queue_.is_braked();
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
    if (!braking_ && own_bytes(Lane::follow_up) > budget_.brake) set_brake(true);
  }

  /// Says whether too many follow-ups wait on this PE for locks, which is a reason to brake too.
  void note_deferred_follow_ups(bool are_too_many) noexcept;

  [[nodiscard]] std::uint64_t waits() const noexcept { return waits_; }

 private:
  /// What this PE has sent and peers have not released, without what it forwards.
  [[nodiscard]] std::size_t own_bytes(Lane lane) const noexcept {
    return queue_.held_bytes(lane) + queue_.held_bytes({lane, Hop::first});
  }
  void wake_uncongested() noexcept;
  void review_brake() noexcept;
  void set_brake(bool on) noexcept;

  const Budget& budget_;
  CommandQueue& queue_;
  const Grid* const grid_;
  const Pe my_pe_;
  std::vector<WaitingSender*> senders_;
  bool braking_ = false;
  bool too_many_deferred_ = false;
  std::uint64_t waits_ = 0;
};

}  // namespace lamellar::detail
