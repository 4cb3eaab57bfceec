#pragma once

#include <atomic>
#include <cstdint>

#include <lamellar/detail/support/deadline.hpp>
#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/detail/support/intrusive_queue.hpp>
#include <lamellar/detail/support/locks.hpp>

#include "executor/stall_watch.hpp"

namespace lamellar::detail {

class Fiber;
class Worker;

/// One wait for one wake, which may come first and from any thread. Every wait in the runtime is
/// one of these: a task suspends, `main` runs the scheduler, and a user's thread blocks.
class Waiter {
 public:
  /// For the calling task or thread. Throws Error where that may not wait.
  Waiter();

  /// False when the deadline came first. Whoever holds the waiter's address may then still wake
  /// it: take the address back from them or wait again.
  bool wait(Deadline deadline = never);

  /// The waiter may be gone before this returns.
  void wake() noexcept;

  [[nodiscard]] bool woken() const noexcept { return state_.load() == State::woken; }

  /// Null for a thread that the user made.
  [[nodiscard]] const Worker* worker() const noexcept { return worker_; }

  Waiter* next = nullptr;

 private:
  friend class Worker;
  enum class State : std::uint32_t { running, suspended, woken };

  bool block_thread(Deadline deadline);

  /// The deadline of a suspended task has passed. False when a wake came first.
  bool expire() noexcept;

  Worker* worker_;
  Fiber* fiber_;
  std::atomic<State> state_{State::running};
};

/// Puts a loop of timed waits under the stall report as if it were one without end.
class LongWait {
 public:
  LongWait();

  /// Between the timed waits. A worker would do this itself, but a user's thread has no other
  /// chance. Gives the time of the next check.
  Deadline check() { return own_.check(); }

 private:
  StallWatch own_;
  StallWatch::Entry entry_;
};

using WaitQueue = IntrusiveQueue<Waiter>;

/// Waits as a member of a queue. False when the deadline came first; the waiter is then out of the
/// queue. `withdraw` takes it out, under the queue's lock, and gives false if it was not there.
bool wait_queued(Waiter& waiter, Deadline deadline, FunctionRef<bool()> withdraw);

/// Wakes waiters that have been taken out of their shared queue. Call it with that queue's lock
/// released, since a woken task may destroy the lock at once.
void wake_all(WaitQueue waiters) noexcept;

}  // namespace lamellar::detail
