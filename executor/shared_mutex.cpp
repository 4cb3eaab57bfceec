// A free lock goes to whoever asks. Handing it to a waiter, whose thread may not run for a while,
// would make every later task suspend behind it: a convoy. Only a waiter that has been passed over
// for long is handed the lock, and only so often that hand-offs take a small share of the time.
//
// A task stays on its thread, so each thread has one waiter in the lock's list, with the others
// queued behind it. A release then costs no more than a wake for each thread.
#include <algorithm>
#include <limits>
#include <utility>

#include <lamellar/detail/support/no_suspend_scope.hpp>
#include <lamellar/error.hpp>
#include <lamellar/sync.hpp>

#include "executor/backoff.hpp"
#include "executor/worker.hpp"

namespace lamellar {

struct detail::LockWaiter {
  bool exclusive = false;
  std::uint64_t ticket = 0;  ///< Lower ones asked first.
  const Worker* thread = Worker::current();
  Waiter* sleeper = nullptr;  ///< Null once it has been woken, until it has looked at the lock.
  bool insists = false;
  bool was_handed_lock = false;
  IntrusiveQueue<LockWaiter> behind{};
  LockWaiter* next = nullptr;
};

namespace {

using detail::LockWaiter;

constexpr std::uint64_t newcomer = std::numeric_limits<std::uint64_t>::max();

void wake_later(LockWaiter& waiter, detail::WaitQueue& woken) {
  if (waiter.sleeper != nullptr) woken.push_back(*std::exchange(waiter.sleeper, nullptr));
}

}  // namespace

/// A reader joins other readers, unless a writer that asked before it sleeps.
bool SharedMutex::is_open_to(bool exclusive, std::uint64_t ticket) const {
  if (holders_ == 0) return true;
  if (exclusive || exclusive_) return false;
  for (const LockWaiter* other = waiters_.front(); other != nullptr; other = other->next) {
    if (other->exclusive && other->sleeper != nullptr && other->ticket < ticket) return false;
  }
  return true;
}

bool SharedMutex::admit(bool exclusive, std::uint64_t ticket) {
  if (!is_open_to(exclusive, ticket)) return false;
  ++holders_;
  exclusive_ = exclusive;
  return true;
}

bool SharedMutex::try_acquire(bool exclusive) {
  const detail::ScopedLock lock(guard_);
  return admit(exclusive, newcomer);
}

void SharedMutex::acquire(bool exclusive, detail::Where where) {
  if (guard_.try_lock()) {
    const detail::ScopedLock lock(guard_, std::adopt_lock);
    if (admit(exclusive, newcomer)) return;
  }
  if (spin(exclusive)) return;
  const detail::WaitSite site("a mutex's lock", where);
  wait_in_queue(exclusive);
}

/// A holder on another thread is usually done sooner than this task could be suspended.
bool SharedMutex::spin(bool exclusive) {
  static thread_local detail::Backoff backoff;
  if (detail::NoSuspendScope::may_wait() && backoff.skips_spin()) return false;
  const detail::Deadline start = detail::Clock::now();
  const detail::Deadline end = start + backoff.delay(start);
  while (detail::Clock::now() < end) detail::cpu_relax();
  constexpr int attempts = 32;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    for (int pause = 0; pause <= attempt; ++pause) detail::cpu_relax();
    if (try_acquire(exclusive)) {
      backoff.note_win(detail::Clock::now());
      return true;
    }
  }
  backoff.note_loss();
  return false;
}

void SharedMutex::wait_in_queue(bool exclusive) {
  using namespace std::chrono_literals;
  detail::NoSuspendScope::check_wait();
  const detail::Contention contention(detail::Contends::for_lock);
  detail::ScopedLock lock(guard_);
  if (admit(exclusive, newcomer)) return;
  LockWaiter self{exclusive, ++tickets_};
  LockWaiter* first = self.thread != nullptr ? waiters_.front() : nullptr;
  while (first != nullptr && first->thread != self.thread) first = first->next;
  (first != nullptr ? first->behind : waiters_).push_back(self);

  detail::Deadline now;
  for (detail::Deadline patience = detail::never;; patience = std::min(patience, now + 1ms)) {
    detail::Waiter sleeper;
    self.sleeper = &sleeper;
    lock.unlock();
    sleeper.wait();
    now = detail::Clock::now();
    lock.lock();
    if (self.was_handed_lock || admit(exclusive, self.ticket)) break;
    self.insists = now > patience;
  }
  if (self.was_handed_lock) {
    // Until now `next_hand_off_` was the time of this one.
    next_hand_off_ = now + std::min<detail::Clock::duration>(16 * (now - next_hand_off_), 200ms);
  }

  waiters_.remove(self);
  if (LockWaiter* const next = self.behind.pop_front()) {
    next->behind = self.behind;
    waiters_.push_back(*next);
  }
  detail::WaitQueue woken;
  for (LockWaiter* other = waiters_.front(); other != nullptr; other = other->next) {
    if (is_open_to(other->exclusive, other->ticket)) wake_later(*other, woken);
  }
  lock.unlock();
  wake_all(woken);
}

/// False if no waiter is due for that.
bool SharedMutex::hand_off(detail::WaitQueue& woken) {
  LockWaiter* oldest = nullptr;
  for (LockWaiter* each = waiters_.front(); each != nullptr; each = each->next) {
    if (each->insists && each->sleeper != nullptr &&
        (oldest == nullptr || each->ticket < oldest->ticket))
      oldest = each;
  }
  if (oldest == nullptr) return false;
  const detail::Deadline now = detail::Clock::now();
  if (now < next_hand_off_) return false;
  next_hand_off_ = now;
  oldest->was_handed_lock = admit(oldest->exclusive, oldest->ticket);
  wake_later(*oldest, woken);
  return true;
}

void SharedMutex::release() {
  detail::WaitQueue woken;
  {
    const detail::ScopedLock lock(guard_);
    if (holders_ == 0) throw Error("unlock() of a mutex that is not locked");
    if (--holders_ != 0 || waiters_.empty()) return;
    if (!hand_off(woken)) {
      // Some of their threads may be away in the user's code, so each gets a chance.
      for (LockWaiter* each = waiters_.front(); each != nullptr; each = each->next)
        wake_later(*each, woken);
    }
  }
  // After the guard is released, as a woken task may destroy the mutex at once.
  wake_all(woken);
}

}  // namespace lamellar
