#include <utility>

#include <lamellar/detail/executor/throttle.hpp>
#include <lamellar/sync.hpp>

#include "executor/waiter.hpp"

// Waiters are woken after the guard is released: a woken task may destroy the object at once.
namespace lamellar {

void ConditionVariable::notify_one() {
  std::unique_lock lock(guard_);
  detail::Waiter* waiter = waiters_.pop_front();
  lock.unlock();
  if (waiter != nullptr) waiter->wake();
}

void ConditionVariable::notify_all() { wake_all(waiters_, std::unique_lock(guard_)); }

bool ConditionVariable::suspend(detail::FunctionRef<void()> unlock, detail::Deadline deadline) {
  detail::Waiter waiter;
  {
    const std::lock_guard lock(guard_);
    unlock();
    waiters_.push_back(waiter);
  }
  return wait_queued(waiter, waiters_, guard_, deadline);
}

void Event::set() {
  std::unique_lock lock(guard_);
  set_ = true;
  wake_all(waiters_, std::move(lock));
}

bool Event::is_set() const {
  const std::lock_guard lock(guard_);
  return set_;
}

bool Event::wait_until(detail::Deadline deadline) {
  detail::Waiter waiter;
  {
    const std::lock_guard lock(guard_);
    if (set_) return true;
    waiters_.push_back(waiter);
  }
  return wait_queued(waiter, waiters_, guard_, deadline);
}

void detail::Throttle::add(std::size_t amount) noexcept {
  const std::lock_guard lock(guard_);
  amount_ += amount;
}

void detail::Throttle::remove(std::size_t amount) noexcept {
  std::unique_lock lock(guard_);
  amount_ -= amount;
  if (amount_ <= limit_) wake_all(waiters_, std::move(lock));
}

bool detail::Throttle::is_over_limit() noexcept {
  const std::lock_guard lock(guard_);
  return amount_ > limit_;
}

void detail::Throttle::wait() {
  std::unique_lock lock(guard_);
  while (amount_ > limit_) {
    Waiter waiter;
    waiters_.push_back(waiter);
    lock.unlock();
    waiter.wait();
    lock.lock();
  }
}

}  // namespace lamellar
