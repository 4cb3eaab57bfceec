#include <utility>

#include <lamellar/detail/executor/throttle.hpp>
#include <lamellar/sync.hpp>

#include "executor/waiter.hpp"

// Waiters are woken after the guard is released: a woken task may destroy the object at once.
namespace lamellar {

void ConditionVariable::notify_one() {
  detail::ScopedLock lock(guard_);
  detail::Waiter* waiter = waiters_.pop_front();
  lock.unlock();
  if (waiter != nullptr) waiter->wake();
}

void ConditionVariable::notify_all() {
  detail::ScopedLock lock(guard_);
  const detail::WaitQueue woken = std::exchange(waiters_, {});
  lock.unlock();
  wake_all(woken);
}

bool ConditionVariable::suspend(detail::FunctionRef<void()> unlock, detail::Deadline deadline) {
  detail::Waiter waiter;
  {
    const detail::ScopedLock lock(guard_);
    unlock();
    waiters_.push_back(waiter);
  }
  return wait_queued(waiter, deadline, [&] {
    const detail::ScopedLock lock(guard_);
    return waiters_.remove(waiter);
  });
}

void Event::set() {
  detail::ScopedLock lock(guard_);
  set_ = true;
  const detail::WaitQueue woken = std::exchange(waiters_, {});
  lock.unlock();
  wake_all(woken);
}

bool Event::is_set() const {
  const detail::ScopedLock lock(guard_);
  return set_;
}

bool Event::wait_until(detail::Deadline deadline) {
  detail::Waiter waiter;
  {
    const detail::ScopedLock lock(guard_);
    if (set_) return true;
    waiters_.push_back(waiter);
  }
  return wait_queued(waiter, deadline, [&] {
    const detail::ScopedLock lock(guard_);
    return waiters_.remove(waiter);
  });
}

void detail::Throttle::add(std::size_t amount) noexcept {
  const detail::ScopedLock lock(guard_);
  amount_ += amount;
}

void detail::Throttle::remove(std::size_t amount) noexcept {
  detail::ScopedLock lock(guard_);
  LAMELLAR_ASSERT(amount <= amount_);
  amount_ -= amount;
  if (amount_ > limit_) return;
  const WaitQueue woken = std::exchange(waiters_, {});
  lock.unlock();
  wake_all(woken);
}

bool detail::Throttle::is_over_limit() noexcept {
  const detail::ScopedLock lock(guard_);
  return amount_ > limit_;
}

void detail::Throttle::wait() {
  detail::ScopedLock lock(guard_);
  while (amount_ > limit_) {
    Waiter waiter;
    waiters_.push_back(waiter);
    lock.unlock();
    waiter.wait();
    lock.lock();
  }
}

}  // namespace lamellar
