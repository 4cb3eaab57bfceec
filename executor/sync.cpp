#include <algorithm>
#include <utility>
#include <vector>

#include <lamellar/detail/gauge.hpp>
#include <lamellar/error.hpp>
#include <lamellar/sync.hpp>

#include "executor/waiter.hpp"

// Waiters are woken after the guard is released: a woken task may destroy the object at once.
namespace lamellar {

// A free lock goes to whoever asks. Handing it to a waiter, which may not run for a while, would
// make every later handler suspend behind it. Only a waiter that has been passed over for long is
// handed the lock.
struct detail::LockWaiter {
  Waiter waiter;
  bool exclusive = false;
  bool insists = false;
  LockWaiter* next = nullptr;
};

bool SharedMutex::admit(bool exclusive) {
  if (holders_ != 0 && (exclusive || exclusive_)) return false;
  ++holders_;
  exclusive_ = exclusive;
  return true;
}

bool SharedMutex::try_acquire(bool exclusive) {
  const std::lock_guard lock(guard_);
  return (holders_ == 0 || waiters_.empty()) && admit(exclusive);
}

void SharedMutex::acquire(bool exclusive, detail::Where where) {
  // A holder on another thread is usually done sooner than this task could be suspended.
  constexpr int attempts = 32;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    if (try_acquire(exclusive)) return;
    for (int pause = 0; pause <= attempt; ++pause) detail::cpu_relax();
  }
  const detail::WaitSite site("a mutex's lock", where);
  const detail::Deadline patience = detail::deadline_after(std::chrono::milliseconds(1));
  for (bool again = false;; again = true) {
    detail::LockWaiter self{{}, exclusive, again && detail::Clock::now() > patience};
    {
      const std::lock_guard lock(guard_);
      if ((again || holders_ == 0 || waiters_.empty()) && admit(exclusive)) return;
      several_threads_ =
          !waiters_.empty() &&
          (several_threads_ || waiters_.front()->waiter.worker() != self.waiter.worker());
      again ? waiters_.push_front(self) : waiters_.push_back(self);
    }
    self.waiter.wait();
    if (self.insists) return;
  }
}

void SharedMutex::release() {
  detail::WaitQueue woken;
  {
    const std::lock_guard lock(guard_);
    if (holders_ == 0) throw Error("unlock() of a mutex that is not locked");
    if (--holders_ != 0) return;
    // The first waiter, or all the readers at the front.
    std::vector<const detail::Worker*> threads;
    while (detail::LockWaiter* next = waiters_.front()) {
      if (next->exclusive && !woken.empty()) break;
      if (next->insists) admit(next->exclusive);
      if (several_threads_) threads.push_back(next->waiter.worker());
      woken.push_back(waiters_.pop_front()->waiter);
      if (next->exclusive) break;
    }
    // Their threads may be away in the user's code, so each other thread gets a chance too.
    detail::IntrusiveQueue<detail::LockWaiter> rest;
    if (several_threads_ && holders_ == 0) std::swap(rest, waiters_);
    while (detail::LockWaiter* next = rest.pop_front()) {
      if (std::ranges::count(threads, next->waiter.worker()) != 0) {
        waiters_.push_back(*next);
        continue;
      }
      next->insists = false;
      threads.push_back(next->waiter.worker());
      woken.push_back(next->waiter);
    }
  }
  wake_all(woken);
}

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

void detail::Gauge::add(std::size_t amount) noexcept {
  const std::lock_guard lock(guard_);
  amount_ += amount;
}

void detail::Gauge::remove(std::size_t amount) noexcept {
  std::unique_lock lock(guard_);
  amount_ -= amount;
  if (amount_ <= limit_) wake_all(waiters_, std::move(lock));
}

void detail::Gauge::wait() {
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
