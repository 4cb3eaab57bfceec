#pragma once

#include <chrono>
#include <concepts>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <shared_mutex>

#include <lamellar/detail/support/deadline.hpp>
#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/detail/support/intrusive_queue.hpp>
#include <lamellar/detail/support/locks.hpp>
#include <lamellar/detail/support/scopes.hpp>

namespace lamellar {

namespace detail {
class Waiter;
struct LockWaiter;

template <class L>
concept BasicLockable = requires(L& lock) {
  lock.lock();
  lock.unlock();
};
}  // namespace detail

/// A readers-writer lock that suspends the task, not the thread, and may be held across any
/// runtime call. No waiter starves, but the order is not strict. Not recursive.
class LAMELLAR_EXPORT SharedMutex {
 public:
  void lock(detail::Where where = detail::Where::current()) { acquire(true, where); }
  [[nodiscard]] bool try_lock() { return try_acquire(true); }
  void unlock() { release(); }

  void lock_shared(detail::Where where = detail::Where::current()) { acquire(false, where); }
  [[nodiscard]] bool try_lock_shared() { return try_acquire(false); }
  void unlock_shared() { release(); }

 private:
  void acquire(bool exclusive, detail::Where where);
  bool try_acquire(bool exclusive);
  bool spin(bool exclusive);
  void release();
  [[nodiscard]] bool is_open_to(bool exclusive, std::uint64_t ticket) const
      LAMELLAR_REQUIRES(guard_);
  bool admit(bool exclusive, std::uint64_t ticket) LAMELLAR_REQUIRES(guard_);
  void wait_in_queue(bool exclusive);
  bool hand_off(detail::IntrusiveQueue<detail::Waiter>& woken) LAMELLAR_REQUIRES(guard_);

  detail::SpinLock guard_;
  bool exclusive_ LAMELLAR_GUARDED_BY(guard_) = false;
  std::size_t holders_ LAMELLAR_GUARDED_BY(guard_) = 0;
  std::uint64_t tickets_ LAMELLAR_GUARDED_BY(guard_) = 0;
  detail::Deadline next_hand_off_ LAMELLAR_GUARDED_BY(guard_);
  detail::IntrusiveQueue<detail::LockWaiter> waiters_ LAMELLAR_GUARDED_BY(guard_);
};

/// A lock that suspends the task, not the thread. Hold this one, never a `std::mutex`, across a
/// runtime call: other handlers run on the thread while the call waits. Not recursive.
class Mutex {
 public:
  void lock(detail::Where where = detail::Where::current()) { lock_.lock(where); }
  [[nodiscard]] bool try_lock() { return lock_.try_lock(); }
  void unlock() { lock_.unlock(); }

 private:
  SharedMutex lock_;
};

/// Like `std::condition_variable_any`, but it suspends the task, not the thread.
class LAMELLAR_EXPORT ConditionVariable {
 public:
  void notify_one();
  void notify_all();

  template <detail::BasicLockable Lock>
  void wait(Lock& lock, detail::Where where = detail::Where::current()) {
    const detail::WaitSite site("ConditionVariable::wait", where);
    wait_once(lock, detail::never);
  }

  template <detail::BasicLockable Lock, std::predicate Predicate>
  void wait(Lock& lock, Predicate satisfied, detail::Where where = detail::Where::current()) {
    while (!satisfied()) wait(lock, where);
  }

  template <detail::BasicLockable Lock, class Rep, class Period>
  std::cv_status wait_for(Lock& lock, std::chrono::duration<Rep, Period> timeout) {
    return wait_once(lock, detail::deadline_after(timeout)) ? std::cv_status::no_timeout
                                                            : std::cv_status::timeout;
  }

  /// Gives the last value of `satisfied()`.
  template <detail::BasicLockable Lock, class Rep, class Period, std::predicate Predicate>
  bool wait_for(Lock& lock, std::chrono::duration<Rep, Period> timeout, Predicate satisfied) {
    const detail::Deadline deadline = detail::deadline_after(timeout);
    while (!satisfied()) {
      if (!wait_once(lock, deadline)) return satisfied();
    }
    return true;
  }

 private:
  template <class Lock>
  bool wait_once(Lock& lock, detail::Deadline deadline) {
    const bool notified = suspend([&lock] { lock.unlock(); }, deadline);
    lock.lock();
    return notified;
  }
  bool suspend(detail::FunctionRef<void()> unlock, detail::Deadline deadline);

  detail::SpinLock guard_{detail::LockRank::condition_variable};
  detail::IntrusiveQueue<detail::Waiter> waiters_ LAMELLAR_GUARDED_BY(guard_);
};

/// A flag that is set once and that any number of tasks and threads can wait for.
class LAMELLAR_EXPORT Event {
 public:
  void set();
  [[nodiscard]] bool is_set() const;

  /// Suspends the task until `set` has been called.
  void wait(detail::Where where = detail::Where::current()) {
    const detail::WaitSite site("Event::wait", where);
    wait_until(detail::never);
  }

  /// Waits at most `timeout`; true when the event is set.
  template <class Rep, class Period>
  bool wait_for(std::chrono::duration<Rep, Period> timeout) {
    return wait_until(detail::deadline_after(timeout));
  }

 private:
  bool wait_until(detail::Deadline deadline);

  mutable detail::SpinLock guard_;
  bool set_ LAMELLAR_GUARDED_BY(guard_) = false;
  detail::IntrusiveQueue<detail::Waiter> waiters_ LAMELLAR_GUARDED_BY(guard_);
};

}  // namespace lamellar
