// A quarter of the process's stacks goes to the threads' waiting crowds, and a third to each kind
// of contenders.
#include "executor/crowd.hpp"

#include <algorithm>

#include "executor/fiber.hpp"

namespace lamellar::detail {
namespace {

constexpr std::size_t highest_first_limit = 2048;

Allowance waiting_allowance(const Crowd::Shares& shares) {
  return Allowance(std::clamp(shares.stacks / 4 / (shares.workers + 2), Crowd::least_limit,
                              highest_first_limit));
}

Allowance contending_allowance(const Crowd::Shares& shares, ContendingCrowd::Of kind) {
  constexpr std::size_t most_on_pe = 16384;
  const std::size_t on_pe = std::min(shares.stacks / 3, most_on_pe);
  // The progress thread and the helper thread only stand in for workers.
  const std::size_t sharers = shares.is_worker ? shares.workers : 16 * shares.workers;
  const std::size_t most = std::max(on_pe / sharers, Crowd::least_limit);
  const std::size_t first = highest_first_limit / (kind == ContendingCrowd::Of::tasks ? 1 : 8);
  return {std::min(first, most), most};
}

}  // namespace

// The quarter that is left is for the waiting crowds of the other threads.
bool Crowd::are_stacks_short() const noexcept {
  return Fiber::count_in_process() >= shares_.stacks / 4 * 3;
}

// One stall makes all crowds of all threads grow at once, which could use up the stacks in a
// moment.
void Crowd::stop_if_stacks_are_short(NextStack next) noexcept {
  if (next == NextStack::fresh && !allowance_.is_stuck() && are_stacks_short())
    allowance_.stop_at(size_);
}

WaitingCrowd::WaitingCrowd(const Shares& shares) noexcept
    : Crowd(shares, waiting_allowance(shares)) {}

bool WaitingCrowd::is_full(NextStack next) noexcept {
  stop_if_stacks_are_short(next);
  if (!allowance_.is_stuck()) return allowance_.is_spent(size_);
  // These steps keep pace with the delay, so the work either starts or runs out of stacks.
  const std::size_t share = Fiber::count_in_process() / shares_.workers;
  return allowance_.is_spent(size_, std::max(size_, share) / 2);
}

void WaitingCrowd::note_progress() noexcept {
  // A few that come and go must not keep the rest at the stop for ever.
  if (is_large() && are_stacks_short()) return allowance_.note_slow_progress(size_);
  allowance_.note_progress(size_);
}

ContendingCrowd::ContendingCrowd(const Shares& shares, Of kind) noexcept
    : Crowd(shares, contending_allowance(shares, kind)) {}

bool ContendingCrowd::is_full(NextStack next) noexcept {
  stop_if_stacks_are_short(next);
  return allowance_.is_spent(size_) && !gets_what_is_left();
}

// A holder that is stuck may need what is queued behind all the others.
bool ContendingCrowd::gets_what_is_left() const noexcept {
  return allowance_.is_stuck() && size_ < 3 * allowance_.most() &&
         Fiber::count_in_process() < shares_.stacks / 8 * 7;
}

}  // namespace lamellar::detail
