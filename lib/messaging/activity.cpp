#include "lib/messaging/activity.hpp"

#include <mutex>
#include <utility>

namespace lamellar::detail {

void Activity::wait_until_idle(WorkCounters counters) {
  while (!is_idle(counters)) {
    Waiter waiter;
    {
      const std::lock_guard lock(guard_);
      // Before the second look, as `finish` counts before it reads this.
      watched_ = true;
      if (is_idle(counters)) return;
      watchers_.push_back(waiter);
    }
    waiter.wait();
  }
}

void Activity::wake_watchers() noexcept {
  std::unique_lock lock(guard_);
  watched_ = false;
  wake_all(watchers_, std::move(lock));
}

}  // namespace lamellar::detail
