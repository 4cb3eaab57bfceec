#include "lib/link/credit.hpp"

#include "lib/support/failure.hpp"

namespace lamellar::detail {

void Credit::add(WaitingSender& sender) {
  ++waits_;
  senders_.push_back(&sender);
}

void Credit::wake_uncongested() noexcept {
  std::erase_if(senders_, [this](WaitingSender* sender) {
    if (congested(sender->pe, sender->lane)) return false;
    sender->waiter.wake();
    return true;
  });
}

void Credit::note_deferred_follow_ups(bool are_too_many) noexcept {
  too_many_deferred_ = are_too_many;
  review_brake();
}

void Credit::review_brake() noexcept {
  const bool on =
      too_many_deferred_ || (braking_ && own_bytes(Lane::follow_up) > budget_.follow_ups);
  if (on != braking_) set_brake(on);
}

// A follow-up's handler cannot be held back, so what it sends to a slow PE would pile up here
// however far away the chain began. Every chain begins with a request, and those can wait.
void Credit::set_brake(bool on) noexcept {
  braking_ = on;
  or_fail_in_network([&] { queue_.apply_brake(on); });
  // No poll need follow, as nobody answers.
  if (!on) wake_uncongested();
}

}  // namespace lamellar::detail
