#include "lib/messaging/activity.hpp"

#include <mutex>
#include <utility>

namespace lamellar::detail {

void Activity::wait_until_even(const Tally& tally) {
  const auto even = [&tally] {
    const std::uint64_t finished = tally.finished;
    return finished == tally.started;
  };
  while (!even()) {
    Waiter waiter;
    {
      const std::lock_guard lock(guard_);
      // Before the second look, as `finish` counts before it reads this.
      watched_ = true;
      if (even()) return;
      watchers_.push_back(waiter);
    }
    waiter.wait();
  }
}

void Activity::wake_watchers() noexcept {
  std::unique_lock lock(guard_);
  watched_ = false;
  const WaitQueue watchers = std::exchange(watchers_, {});
  lock.unlock();
  wake_all(watchers);
}

}  // namespace lamellar::detail
