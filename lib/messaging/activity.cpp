#include "lib/messaging/activity.hpp"

#include <utility>

namespace lamellar::detail {

void Activity::wait_until_idle(WorkCounters counters) {
  while (!is_idle(counters)) {
    Waiter waiter;
    {
      const ScopedLock lock(guard_);
      // Before the second look, as `finish` counts before it reads this.
      watched_ = true;
      if (is_idle(counters)) return;
      watchers_.push_back(waiter);
    }
    waiter.wait();
  }
}

void Activity::wake_watchers() noexcept {
  ScopedLock lock(guard_);
  watched_ = false;
  const WaitQueue woken = std::exchange(watchers_, {});
  lock.unlock();
  wake_all(woken);
}

}  // namespace lamellar::detail
