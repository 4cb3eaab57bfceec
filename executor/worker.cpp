#include "executor/worker.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include <lamellar/detail/executor/block_cache.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>
#include <lamellar/error.hpp>

#include "executor/executor.hpp"
#include "executor/futex.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_spare_fibers = 256;

/// A handler that waits for room in a budget counts as this many that wait for a lock, which keeps
/// the memory of their stacks small beside that budget.
constexpr std::size_t budget_waiter_weight = 32;

/// Past this many tasks in its queue, a worker starts as many as each batch of handlers adds.
constexpr std::size_t long_queue = 4096;

constexpr unsigned shortcuts_per_poll = 4096;

/// Decides how long an idle thread keeps looking for work before it sleeps.
class IdleSpin {
 public:
  IdleSpin(bool oversubscribed, Clock::duration time)
      : oversubscribed_(oversubscribed), time_(time) {}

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
    if (rounds_ == rounds_per_clock_read) end_ = Clock::now() + time_;
    return Clock::now() < end_;
  }

 private:
  static constexpr unsigned yields_when_oversubscribed = 4;
  static constexpr unsigned rounds_per_clock_read = 128;

  bool oversubscribed_;
  Clock::duration time_;
  unsigned rounds_ = 0;
  Deadline end_;
};

}  // namespace

Worker::Worker(Executor& executor, std::size_t index)
    : executor_(executor),
      index_(index),
      stack_size_(executor.options().stack_size),
      shares_{Fiber::most_in_process(stack_size_), executor.options().workers,
              index < executor.options().workers},
      waiting_(shares_),
      contending_tasks_(shares_, ContendingCrowd::Of::tasks),
      contending_handlers_(shares_, ContendingCrowd::Of::handlers),
      most_spare_(std::min(most_spare_fibers, waiting_.usual_limit())) {}

void Worker::attach() {
  current_ = this;
  own_blocks.open();
  thread_id_ = gettid();
  signal_stack_.emplace();
  is_recorded_ = executor_.recorder() != nullptr;
  if (is_recorded_) executor_.recorder()->attach(index_);
  executor_.poller().attach(*this);
}

void Worker::detach() {
  executor_.poller().detach(*this);
  current_ = nullptr;
  own_blocks.close();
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
      fiber = new Fiber(stack_size_);
    } catch (const OutOfMemory& error) {
      fail(error.what());
    }
  }
  fiber->assign(task);
  enter(*fiber);
}

bool Worker::run_if_next(const Task& task) {
  if (has_many_contending_tasks()) [[unlikely]] {
    // The caller may hold the lock that they all wait for.
    if (Task* const next = executor_.tasks().pop_if(index_, task)) executor_.spawn_urgent(*next);
    return false;
  }
  // A handler must first give up the rest of its batch, and now and then the thread should poll.
  const Fiber* const waiting = fiber();
  if (waiting == nullptr || waiting->observer != nullptr || ++shortcuts_ % shortcuts_per_poll == 0)
    return false;
  // Nothing else on this thread may be due. A wake that the relaxed look misses is only put off.
  const Waiter* const own_wait = endless_wait_.load(std::memory_order_relaxed);
  if (own_wait == nullptr || own_wait->woken() || !ready_.empty() || !timers_.empty() ||
      woken_.load(std::memory_order_relaxed) != nullptr)
    return false;
  Task* const next = executor_.tasks().pop_if(index_, task);
  if (next != nullptr) run_now(*next);
  return next != nullptr;
}

void Worker::enter(Fiber& fiber) {
  if (!is_recorded_) [[likely]] {
    return switch_to(fiber);
  }
  const Span span(SpanLabel::Kind::task, "task");
  switch_to(fiber);
}

void Worker::switch_to(Fiber& fiber) {
  const Scopes own = std::exchange(current_scopes, {});
  Fiber* const outer = this->fiber();
  fiber_.store(&fiber, std::memory_order_relaxed);
  const bool finished = fiber.resume();
  fiber_.store(outer, std::memory_order_relaxed);
  current_scopes = own;
  if (!finished) return;
  if (spare_count_ == most_spare_) {
    delete &fiber;
  } else {
    spare_.push_front(fiber);
    ++spare_count_;
  }
}

void Worker::leave(Fiber& fiber) {
  if (fiber.observer != nullptr) fiber.observer->on_suspend();
  ++suspended_;
  const bool is_handler = fiber.observer != nullptr;
  Crowd& contenders = is_handler ? contending_handlers_ : contending_tasks_;
  Crowd& crowd = fiber.contends == Contends::no ? waiting_ : contenders;
  const std::size_t weight =
      is_handler && fiber.contends == Contends::for_budget ? budget_waiter_weight : 1;
  crowd.add(weight);
  const Scopes own = current_scopes;
  if (own.span != nullptr) own.span->pause_all();
  fiber.suspend();
  current_scopes = own;
  if (own.span != nullptr) own.span->resume_all();
  --suspended_;
  crowd.remove(weight);
  if (fiber.observer != nullptr) fiber.observer->on_resume();
}

void Worker::make_ready(Fiber& fiber) noexcept {
  if (current_ == this) {
    ready_.push_back(fiber);
    return;
  }
  // The load is only a first guess; the exchange publishes the fiber.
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
  // The exchange acquires the fibers, and `sleep` finds any that this relaxed look misses.
  if (woken_.load(std::memory_order_relaxed) != nullptr) {
    for (Fiber* fiber = woken_.exchange(nullptr); fiber != nullptr;) {
      ready_.push_front(*std::exchange(fiber, fiber->next));
    }
  }
  if (ready_.empty()) return false;
  const std::size_t waiting = waiting_.size();
  const std::size_t contending_tasks = contending_tasks_.size();
  const std::size_t contending_handlers = contending_handlers_.size();
  // Tasks that become ready meanwhile wait a round, so that one which yields starves nothing.
  IntrusiveQueue<Fiber> round = std::exchange(ready_, {});
  while (Fiber* fiber = round.pop_front()) enter(*fiber);
  if (waiting_.size() < waiting) waiting_.note_progress();
  if (contending_tasks_.size() < contending_tasks) contending_tasks_.note_progress();
  if (contending_handlers_.size() < contending_handlers) contending_handlers_.note_progress();
  return true;
}

bool Worker::poll() {
  count_poll();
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
  for (std::size_t extra = queued - std::min(queued, length); extra > 0 && !holds_tasks_back();
       --extra) {
    if (Task* task = executor_.tasks().pop(index_)) run_now(*task);
  }
}

bool Worker::has_task(Tasks tasks) const noexcept {
  return tasks == Tasks::any ? !executor_.tasks().empty()
                             : tasks == Tasks::urgent && executor_.tasks().has_urgent();
}

// The tasks of a lock's holder are the newest in the queue. Room that was made for them must not go
// to one more of those that wait for the lock, or each would wait longer than the last.
void Worker::start_queued(Task& task) {
  const std::size_t contenders = contending_tasks_.size();
  run_now(task);
  if (!contending_tasks_.is_past_cap()) return;
  const std::size_t queued = executor_.tasks().size(index_);
  if (contending_tasks_.size() > contenders) {
    held_back_ = queued;
  } else if (queued <= held_back_) {
    contending_tasks_.take_step_back();
  }
}

bool Worker::start_task(Tasks tasks) {
  if (std::exchange(only_serving_, false) || tasks == Tasks::none) return false;
  bump(looks_);
  Task* task = executor_.tasks().pop_urgent();
  if (task == nullptr && holds_tasks_back()) return false;
  if (task == nullptr) task = executor_.tasks().pop(index_);
  if (task == nullptr) task = executor_.tasks().steal(index_);
  if (task != nullptr) start_queued(*task);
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

bool Worker::serve() {
  if (Fiber* fiber = this->fiber()) {
    only_serving_ = true;
    ready_.push_back(*fiber);
    leave(*fiber);
    return true;
  }
  // More than one arrival for each buffer sent, so that a backlog shrinks. But it serves for no
  // longer than it has been away, or a PE that fell behind would leave its peers idle.
  constexpr int most_rounds = 8;
  Deadline end = never;
  if (const std::optional<Deadline> last = std::exchange(last_served_, std::nullopt)) {
    const Deadline now = Clock::now();
    end = now + (now - *last);
  }
  for (int round = 0; round < most_rounds && step(Tasks::none); ++round) {
    last_served_ = Clock::now();
    if (*last_served_ >= end) break;
  }
  executor_.poller().flush_follow_ups(*this);
  return last_served_.has_value();
}

void Worker::run_until_woken(const Waiter& waiter, Deadline deadline) {
  Poller& poller = executor_.poller();
  IdleSpin spin(executor_.options().oversubscribed,
                deadline == never ? spin_time_.get() : SpinTime::least);
  std::optional<Deadline> first_sleep;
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
      if (!first_sleep) first_sleep = Clock::now();
      sleep(waiter, deadline, Tasks::any, true);
      executor_.rouse_progress_thread();
      spin.reset();
    }
    if (deadline != never && Clock::now() >= deadline) break;
  }
  endless_wait_.store(nullptr, std::memory_order_relaxed);
  if (first_sleep && deadline == never) spin_time_.note_sleep(Clock::now() - *first_sleep);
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
  if (const Crowd* const full = has_task(tasks) ? crowd_that_holds_tasks_back() : nullptr) {
    deadline = std::min(deadline, full->patience());
    tasks = Tasks::urgent;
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
  // Relaxed is enough, as a waker that still sees the sleep only wakes it in vain.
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
