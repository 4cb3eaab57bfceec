#include "executor/waiter.hpp"

#include <optional>
#include <string>
#include <thread>

#include <lamellar/detail/support/no_suspend_scope.hpp>
#include <lamellar/error.hpp>
#include <lamellar/task.hpp>

#include "executor/futex.hpp"
#include "executor/worker.hpp"

namespace lamellar {
namespace detail {

constinit thread_local NoSuspendScope* current_no_suspend_scope = nullptr;

void NoSuspendScope::throw_refusal() {
  const std::string what = current_no_suspend_scope->what_;
  throw Error(what + (may_send() ? " holds a lock, and may not wait; post, or detach the future"
                                 : " may not call the runtime"));
}

namespace {

WhoWaits who_waits(const Worker* worker) {
  if (worker == nullptr) return WhoWaits::user_thread;
  return worker->fiber() != nullptr ? WhoWaits::task : WhoWaits::main;
}

}  // namespace

LongWait::LongWait()
    : entry_(Worker::current() != nullptr ? Worker::current()->stalls() : own_,
             who_waits(Worker::current())) {}

Waiter::Waiter()
    : worker_(Worker::current()), fiber_(worker_ != nullptr ? worker_->fiber() : nullptr) {
  NoSuspendScope::check_wait();
}

bool Waiter::wait(Deadline deadline) {
  const NoSuspendScope::Pause pause;
  if (worker_ == nullptr) return block_thread(deadline);
  std::optional<StallWatch::Entry> entry;
  if (deadline == never) entry.emplace(worker_->stalls(), who_waits(worker_));
  if (fiber_ != nullptr) {
    State expected = State::running;
    if (state_.compare_exchange_strong(expected, State::suspended))
      worker_->suspend_until_woken(*this, deadline);
  } else if (worker_->is_recorded()) [[unlikely]] {
    const Span span(SpanLabel::Kind::wait, describe_wait(current_scopes.site).call);
    worker_->run_until_woken(*this, deadline);
  } else {
    worker_->run_until_woken(*this, deadline);
  }
  return woken();
}

bool Waiter::block_thread(Deadline deadline) {
  LongWait stalls;
  while (!woken()) {
    if (deadline != never && Clock::now() >= deadline) return false;
    futex_wait(state_, State::running, deadline == never ? stalls.check() : deadline);
  }
  return true;
}

void Waiter::wake() noexcept {
  Worker* const worker = worker_;
  Fiber* const fiber = fiber_;
  if (fiber != nullptr) {
    if (state_.exchange(State::woken) == State::suspended) worker->make_ready(*fiber);
  } else if (worker == nullptr) {
    const void* const word = &state_;
    state_.store(State::woken);
    futex_wake(word);
  } else if (worker == Worker::current()) {
    // The waiter is this very thread, so there is nothing to publish.
    state_.store(State::woken, std::memory_order_relaxed);
  } else {
    state_.store(State::woken);
    worker->wake();
  }
}

bool Waiter::expire() noexcept {
  State expected = State::suspended;
  return state_.compare_exchange_strong(expected, State::running);
}

bool wait_queued(Waiter& waiter, Deadline deadline, FunctionRef<bool()> withdraw) {
  if (waiter.wait(deadline)) return true;
  if (withdraw()) return false;
  return waiter.wait();  // a waker has taken it out and is about to wake it
}

void wake_all(WaitQueue waiters) noexcept {
  while (Waiter* waiter = waiters.pop_front()) waiter->wake();
}

void sleep_until(Deadline deadline) {
  const WaitSite site("sleep_for");
  Waiter().wait(deadline);
}

}  // namespace detail

void yield() {
  detail::NoSuspendScope::check_wait();
  const detail::NoSuspendScope::Pause pause;
  if (detail::Worker* worker = detail::Worker::current()) {
    worker->yield();
  } else {
    std::this_thread::yield();
  }
}

}  // namespace lamellar
