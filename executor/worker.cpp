#include "executor/worker.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>
#include <utility>

#include <lamellar/error.hpp>

#include "executor/executor.hpp"
#include "executor/futex.hpp"
#include "lib/support/counter.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_spare_fibers = 256;

/// If no suspended task finishes for this long, they may be waiting for one that has not started.
/// They may also be waiting for something slow, so each time that does not help it grows by half.
constexpr std::chrono::duration<double> first_patience = 20ms;

/// Past this many tasks in its queue, a worker starts as many as each batch of handlers adds.
constexpr std::size_t long_queue = 4096;

/// A thread that always has messages to serve never sleeps, but `main` may be stuck all the same.
constexpr std::uint64_t polls_per_stall_check = 256;

constexpr unsigned shortcuts_per_poll = 4096;

/// Decides how long an idle thread keeps looking for work before it sleeps.
class IdleSpin {
 public:
  explicit IdleSpin(bool oversubscribed) : oversubscribed_(oversubscribed) {}

  void reset() { rounds_ = 0; }

  /// Most rounds look only at the network, so that an arrival is seen sooner.
  [[nodiscard]] bool looks_for_tasks() const { return oversubscribed_ || rounds_ % 8 == 0; }

  /// Passes a moment. False when it is time to sleep.
  bool again() {
    ++rounds_;
    if (oversubscribed_) {
      std::this_thread::yield();
      return rounds_ < yields_when_oversubscribed;
    }
    // An answer that is on its way comes sooner than a pause ends.
    if (rounds_ > rounds_per_clock_read) cpu_relax();
    if (rounds_ % rounds_per_clock_read != 0) return true;
    if (rounds_ == rounds_per_clock_read) end_ = Clock::now() + spin_time;
    return Clock::now() < end_;
  }

 private:
  static constexpr unsigned yields_when_oversubscribed = 4;
  static constexpr unsigned rounds_per_clock_read = 128;
  static constexpr auto spin_time = 200us;

  bool oversubscribed_;
  unsigned rounds_ = 0;
  Deadline end_;
};

}  // namespace

void Worker::attach() {
  current_ = this;
  signal_stack_.emplace();
  is_recorded_ = executor_.recorder() != nullptr;
  if (is_recorded_) executor_.recorder()->attach(index_);
  executor_.poller().attach(*this);
}

void Worker::detach() {
  executor_.poller().detach(*this);
  current_ = nullptr;
  Recorder::detach();
  signal_stack_.reset();
  while (const Fiber* fiber = spare_.pop_front()) delete fiber;
}

void Worker::run_now(Task& task) {
  Fiber* fiber = spare_.pop_front();
  if (fiber != nullptr) {
    --spare_count_;
  } else {
    try {
      fiber = new Fiber(executor_.options().stack_size);
    } catch (const OutOfMemory& error) {
      fail(error.what());
    }
  }
  fiber->assign(task);
  enter(*fiber);
}

bool Worker::run_if_next(const Task& task) {
  // A handler must first give up the rest of its batch, and now and then the thread should poll.
  const Fiber* const waiting = fiber();
  if (waiting == nullptr || waiting->observer != nullptr || ++shortcuts_ % shortcuts_per_poll == 0)
    return false;
  // Nothing else on this thread may be due.
  const Waiter* const own_wait = endless_wait_.load(std::memory_order_relaxed);
  if (own_wait == nullptr || own_wait->woken() || !ready_.empty() || !timers_.empty() ||
      woken_.load(std::memory_order_relaxed) != nullptr)
    return false;
  Task* const next = executor_.tasks().pop_if(index_, task);
  if (next != nullptr) run_now(*next);
  return next != nullptr;
}

void Worker::enter(Fiber& fiber) {
  std::optional<Span> span;
  if (is_recorded_) [[unlikely]] {
    span.emplace(SpanLabel::Kind::task, "task");
  }
  const Scopes own = std::exchange(current_scopes, {});
  Fiber* const outer = this->fiber();
  fiber_.store(&fiber, std::memory_order_relaxed);
  const bool finished = fiber.resume();
  fiber_.store(outer, std::memory_order_relaxed);
  current_scopes = own;
  if (!finished) return;
  if (spare_count_ == most_spare_fibers) {
    delete &fiber;
  } else {
    spare_.push_front(fiber);
    ++spare_count_;
  }
}

void Worker::leave(Fiber& fiber) {
  if (fiber.observer != nullptr) fiber.observer->on_suspend();
  ++suspended_;
  const Scopes own = current_scopes;
  if (own.span != nullptr) own.span->pause_all();
  fiber.suspend();
  current_scopes = own;
  if (own.span != nullptr) own.span->resume_all();
  if (--suspended_ < crowd_size) crowd_limit_ = crowd_size;
  if (fiber.observer != nullptr) fiber.observer->on_resume();
}

bool Worker::still_crowded() noexcept {
  const Deadline now = Clock::now();
  if (crowd_patience_ == never)
    crowd_patience_ = deadline_after(first_patience * std::pow(1.5, crowd_growths_));
  if (now < crowd_patience_) return true;
  ++crowd_growths_;
  crowd_limit_ = suspended_ + crowd_size;
  crowd_patience_ = never;
  return false;
}

void Worker::make_ready(Fiber& fiber) noexcept {
  if (current_ == this) {
    ready_.push_back(fiber);
    return;
  }
  fiber.next = woken_.load(std::memory_order_relaxed);
  while (!woken_.compare_exchange_weak(fiber.next, &fiber)) {
  }
  wake();
}

void Worker::expire_timers() {
  const Deadline now = Clock::now();
  // A timer is erased by its own task, so an expired one can be met again here.
  for (const auto& [deadline, waiter] : timers_) {
    if (deadline > now) break;
    if (waiter->expire()) ready_.push_back(*waiter->fiber_);
  }
}

bool Worker::resume_ready() {
  if (!timers_.empty()) expire_timers();
  if (woken_.load(std::memory_order_relaxed) != nullptr) {
    for (Fiber* fiber = woken_.exchange(nullptr); fiber != nullptr;) {
      ready_.push_front(*std::exchange(fiber, fiber->next));
    }
  }
  if (ready_.empty()) return false;
  const std::size_t suspended_before = suspended_;
  // Tasks that become ready meanwhile wait a round, so that one which yields starves nothing.
  IntrusiveQueue<Fiber> round = std::exchange(ready_, {});
  while (Fiber* fiber = round.pop_front()) enter(*fiber);
  if (suspended_ < suspended_before) {
    crowd_patience_ = never;
    crowd_growths_ = 0;
  }
  return true;
}

bool Worker::poll() {
  bump(polls_);
  if (polls() % polls_per_stall_check == 0) stalls_.check();
  const std::size_t queued_before = executor_.tasks().size(index_);
  if (!executor_.poller().poll(*this)) return false;
  const std::size_t queued = executor_.tasks().size(index_);
  if (queued > long_queue) [[unlikely]] {
    work_off(std::max(long_queue, queued_before));
  }
  return true;
}

void Worker::work_off(std::size_t length) {
  // Counted first, as a task may add others without end.
  const std::size_t queued = executor_.tasks().size(index_);
  for (std::size_t extra = queued - std::min(queued, length); extra > 0 && !crowded(); --extra) {
    if (Task* task = executor_.tasks().pop(index_)) run_now(*task);
  }
}

bool Worker::has_task(Tasks tasks) const noexcept {
  return tasks == Tasks::any && !executor_.tasks().empty();
}

bool Worker::start_task(Tasks tasks) {
  if (std::exchange(only_serving_, false) || tasks == Tasks::none || crowded()) return false;
  Task* task = executor_.tasks().pop(index_);
  if (task == nullptr) task = executor_.tasks().steal(index_);
  if (task != nullptr) run_now(*task);
  return task != nullptr;
}

bool Worker::serve_once() {
  const bool resumed = suspended_ != 0 && resume_ready();
  return poll() || resumed;
}

bool Worker::step(Tasks tasks) {
  const bool served = serve_once();
  return start_task(tasks) || served;
}

void Worker::yield() {
  executor_.poller().flush(*this);
  if (Fiber* fiber = this->fiber()) {
    ready_.push_back(*fiber);
    leave(*fiber);
  } else if (step(Tasks::any)) {
    executor_.poller().flush(*this);
  } else if (executor_.options().oversubscribed) {
    std::this_thread::yield();
  }
}

void Worker::serve() {
  if (Fiber* fiber = this->fiber()) {
    only_serving_ = true;
    ready_.push_back(*fiber);
    leave(*fiber);
    return;
  }
  // More than one arrival for each buffer sent, so that a backlog shrinks.
  constexpr int most_rounds = 8;
  for (int round = 0; round < most_rounds && step(Tasks::none); ++round) {
  }
  executor_.poller().flush_follow_ups(*this);
}

void Worker::run_until_woken(const Waiter& waiter, Deadline deadline) {
  Poller& poller = executor_.poller();
  IdleSpin spin(executor_.options().oversubscribed);
  poller.flush(*this);
  if (deadline == never) endless_wait_.store(&waiter, std::memory_order_relaxed);
  bool flushed = true;
  while (!waiter.woken()) {
    const bool served = serve_once();
    // A wait that has ended starts no task, which might be long.
    if ((!waiter.woken() && spin.looks_for_tasks() && start_task(Tasks::any)) || served) {
      spin.reset();
      flushed = false;
    } else if (!std::exchange(flushed, true)) {
      poller.flush(*this);
    } else if (!spin.again()) {
      sleep(waiter, deadline, Tasks::any, true);
      executor_.rouse_standby();
      spin.reset();
    }
    if (deadline != never && Clock::now() >= deadline) break;
  }
  endless_wait_.store(nullptr, std::memory_order_relaxed);
  if (!flushed) poller.flush(*this);
}

void Worker::suspend_until_woken(Waiter& waiter, Deadline deadline) {
  const auto timer = deadline == never ? timers_.end() : timers_.emplace(deadline, &waiter);
  leave(*waiter.fiber_);
  if (deadline != never) timers_.erase(timer);
}

void Worker::sleep(const Waiter& waiter, Deadline deadline, Tasks tasks, bool may_listen) {
  deadline = std::min(deadline, stalls_.check());
  if (!timers_.empty()) deadline = std::min(deadline, timers_.begin()->first);
  if (tasks != Tasks::none && has_task(tasks) && crowded()) {
    deadline = std::min(deadline, crowd_patience_);
    tasks = Tasks::none;
  }
  const bool listens = may_listen && executor_.begin_listening();
  // Announce the sleep, then look again: a waker writes first and then reads `sleep_`.
  sleep_.store(listens ? Sleep::listening : Sleep::parked);
  executor_.count_sleeper(*this, +1);
  if (!waiter.woken() && ready_.empty() && woken_.load() == nullptr && !has_task(tasks)) {
    if (listens) {
      executor_.poller().listen(*this, deadline);
    } else {
      futex_wait(sleep_, Sleep::parked, deadline);
    }
  }
  sleep_.store(Sleep::awake, std::memory_order_relaxed);
  executor_.count_sleeper(*this, -1);
  if (listens) executor_.end_listening();
}

bool Worker::wake() noexcept {
  if (sleep_.load() == Sleep::awake) return false;
  const Sleep was = sleep_.exchange(Sleep::awake);
  if (was == Sleep::parked) futex_wake(&sleep_);
  if (was == Sleep::listening) executor_.poller().interrupt();
  return was != Sleep::awake;
}

}  // namespace lamellar::detail
