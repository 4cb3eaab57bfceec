#include <vector>

#include <lamellar/detail/executor/future_state.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>
#include <lamellar/detail/support/scopes.hpp>
#include <lamellar/error.hpp>

#include "executor/executor.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {

/// Futures that complete one another. A long chain of them would overflow the stack, so past some
/// depth the next link is left to the outermost.
struct Cascade {
  static void run(Continuation& first) noexcept {
    constexpr unsigned most_nested = 32;
    if (Cascade* const outer = current_scopes.cascade) {
      if (outer->depth == most_nested) return outer->postponed.push_back(&first);
      ++outer->depth;
      first.on_ready();
      --outer->depth;
      return;
    }
    Cascade own;
    current_scopes.cascade = &own;
    first.on_ready();
    while (!own.postponed.empty()) {
      Continuation* const next = own.postponed.back();
      own.postponed.pop_back();
      next->on_ready();
    }
    current_scopes.cascade = nullptr;
  }

  unsigned depth = 0;
  std::vector<Continuation*> postponed;
};

void FutureState::notify(std::uintptr_t before) noexcept {
  if (before == is_abandoned) {
    discard();
  } else if ((before & continuation_bit) != 0) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    Cascade::run(*reinterpret_cast<Continuation*>(before - continuation_bit));
  } else {
    reinterpret_cast<Waiter*>(before)->wake();  // NOLINT(performance-no-int-to-ptr)
  }
}

void FutureState::check_wait() {
  wait_was_refused_ = wait_was_refused_ || !NoSuspendScope::may_wait();
  NoSuspendScope::check_wait();
}

void FutureState::wait() {
  Worker* const worker = Worker::current();
  if (worker == nullptr || !worker->may_spin()) return static_cast<void>(wait_until(never));
  worker->executor().poller().wait_for(*worker, *this);
}

bool FutureState::wait_until(Deadline deadline) {
  check_wait();
  if (const Task* const task = producer();
      task != nullptr && deadline == never && current_no_suspend_scope == nullptr) {
    Worker* const worker = Worker::current();
    if (worker != nullptr && worker->run_if_next(*task) && ready()) return true;
  }
  Waiter waiter;
  std::uintptr_t seen = is_pending;
  auto address = reinterpret_cast<std::uintptr_t>(&waiter);
  if (!word_.compare_exchange_strong(seen, address, std::memory_order_acq_rel)) {
    if (seen != is_ready) throw Error("two tasks are waiting for one Future; only one may");
    return true;
  }
  if (waiter.wait(deadline)) return true;
  // If the address cannot be taken back, the producer has it and is about to wake the waiter.
  return !word_.compare_exchange_strong(address, is_pending) && waiter.wait();
}

void FutureState::when_ready(Continuation& continuation) noexcept {
  std::uintptr_t seen = is_pending;
  const auto address = reinterpret_cast<std::uintptr_t>(&continuation) + continuation_bit;
  if (!word_.compare_exchange_strong(seen, address, std::memory_order_acq_rel)) {
    continuation.on_ready();
  }
}

bool FutureState::withdraw(Continuation& continuation) noexcept {
  auto address = reinterpret_cast<std::uintptr_t>(&continuation) + continuation_bit;
  return word_.compare_exchange_strong(address, is_pending, std::memory_order_acq_rel);
}

void FutureState::end_borrowing() noexcept {
  if (NoSuspendScope::may_wait()) {
    wait_until(never);
    return;
  }
  // Only a program that has been told of a failure can do without the result.
  if ((wait_was_refused_ || std::uncaught_exceptions() != 0) && revoke()) return;
  fail(
      "a future that borrows memory was dropped in a visitor or an update, which may not wait for "
      "it; use a call that gives its own vector, or keep the future");
}

void FutureState::abandon() noexcept {
  if (borrows_ && !ready()) end_borrowing();
  if (word_.exchange(is_abandoned, std::memory_order_acq_rel) == is_ready) discard();
}

void FutureState::discard() noexcept {
  if (error_ && !error_is_harmless_)
    fail("a dropped or detached future holds an exception: " + describe(error_));
  delete this;
}

void warn_dropped_future() noexcept {
  if (std::uncaught_exceptions() != 0) return;
  warn_once(Warning::dropped_future,
            "a Future was dropped with no get(), wait() or detach(); its work goes on "
            "(LAMELLAR_DROPPED_UNUSED_HANDLE_WARNING=false hides this)");
}

void throw_empty_future() {
  throw Error("this Future is empty: it was moved from, or get() or detach() was already called");
}

}  // namespace lamellar::detail
