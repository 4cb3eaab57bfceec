#include "executor/executor.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "executor/stack_overflow.hpp"

namespace lamellar::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto doze_interval = 50ms;
constexpr unsigned idle_ticks_before_dozing = 20;

/// A worker that waits for a CPU looks like one that is in the user's code. Where PEs take turns,
/// their progress threads would all step in at each tick, and take more turns from the workers.
Clock::duration tick_interval_for(std::size_t pes_per_cpu) {
  constexpr std::size_t most_stretch = 8;
  return 1ms * std::min(pes_per_cpu, most_stretch);
}

}  // namespace

Executor::Executor(const Options& options)
    : options_(options), tasks_(options.workers + 2, options.queue) {
  for (std::size_t index = 0; index < options.workers + 2; ++index) {
    workers_.emplace_back(*this, index);
  }
}

void Executor::start(Poller& poller, Recorder* recorder) {
  poller_ = &poller;
  recorder_ = recorder;
  report_stack_overflows(options_.stack_size);
  workers_.front().attach();
  try {
    for (std::size_t index = 1; index < workers_.size(); ++index) {
      threads_.emplace_back([this, index] { run_thread(workers_[index]); });
    }
  } catch (const std::system_error& error) {
    stop();
    throw Error(fmt::format("cannot start {} threads ({}); lower LAMELLAR_THREADS",
                            workers_.size() - 1, error.what()));
  }
}

void Executor::stop() {
  if (poller_ == nullptr) return;
  {
    const ScopedLock lock(stop_guard_);
    stopping_ = true;
    wake_all(std::exchange(stop_waiters_, {}));
  }
  for (std::thread& thread : threads_) thread.join();
  workers_.front().detach();
  poller_ = nullptr;
}

void Executor::spawn(Task& task) {
  const Worker* worker = Worker::current();
  if (worker != nullptr && &worker->executor() == this) {
    tasks_.push(worker->index(), task);
  } else {
    tasks_.push_from_outside(task);
  }
  if (!wake_one()) rouse_progress_thread();
}

void Executor::spawn_urgent(Task& task) {
  tasks_.push_urgent(task);
  if (!wake_one()) rouse_progress_thread();
}

bool Executor::wake_one() noexcept {
  if (!has_sleepers()) return false;
  // From the last, so that `main` is the least likely to be caught in a long task.
  return std::any_of(workers_.rbegin() + 2, workers_.rend(),
                     [](Worker& worker) { return worker.wake(); });
}

std::string Executor::thread_name(std::size_t index) const {
  if (index < options_.workers) return fmt::format("lam-work-{}", index);
  return index == options_.workers ? "lam-helper" : "lam-progress";
}

void Executor::run_thread(Worker& worker) {
  pthread_setname_np(pthread_self(), thread_name(worker.index()).c_str());
  worker.attach();
  Waiter stop;
  {
    const ScopedLock lock(stop_guard_);
    if (stopping_) {
      stop.wake();
    } else {
      stop_waiters_.push_back(stop);
    }
  }
  if (&worker == &progress_thread()) {
    run_progress_thread(stop);
  } else if (&worker == &helper_thread()) {
    run_helper_thread(stop);
  } else {
    worker.run_until_woken(stop, never);
  }
  worker.detach();
}

std::uint64_t Executor::sum_over_workers(Count count) const noexcept {
  std::uint64_t sum = 0;
  for (std::size_t index = 0; index < options_.workers; ++index) sum += (workers_[index].*count)();
  return sum;
}

bool Executor::a_worker_runs_a_task() const noexcept {
  return std::any_of(workers_.begin(), workers_.end() - 2,
                     [](const Worker& worker) { return worker.fiber() != nullptr; });
}

void Executor::run_helper_thread(Waiter& stop) {
  Worker& self = helper_thread();
  while (!stop.woken()) {
    const auto tasks = helper_wanted_ ? Worker::Tasks::any : Worker::Tasks::none;
    const bool resumed = self.resume_ready();
    if (self.start_task(tasks) || resumed) continue;
    poller_->flush(self);
    self.sleep(stop, never, tasks, false);
  }
}

void Executor::direct_helper_thread(bool are_tasks_left) {
  // A worker that is running a task will come to the next; but the progress thread's handlers
  // cannot wait.
  const bool wanted =
      are_tasks_left && (!a_worker_runs_a_task() || tasks_.size(progress_thread().index()) != 0 ||
                         tasks_.has_urgent());
  // Only this thread writes the flag, so a relaxed load gives its latest value.
  if (wanted != helper_wanted_.load(std::memory_order_relaxed)) helper_wanted_ = wanted;
  if (wanted && !tasks_.empty()) helper_thread().wake();
}

// The progress thread usually shares a CPU with a worker, so it never spins, and it serves only
// from the tick that finds no worker polling or listening until one polls again. The helper
// also steps in for workers that poll but never look for a task, as `main` does while it only sends
// or its waits all end at once.
void Executor::run_progress_thread(Waiter& stop) {
  Worker& self = progress_thread();
  std::uint64_t polls_seen = sum_over_workers(&Worker::polls);
  std::uint64_t looks_seen = sum_over_workers(&Worker::looks);
  bool serving = false;
  bool are_tasks_left = false;
  unsigned idle_ticks = 0;
  const Clock::duration tick_interval = tick_interval_for(options_.pes_per_cpu);
  Deadline next_tick = Clock::now() + tick_interval;

  while (!stop.woken()) {
    const std::uint64_t polls = sum_over_workers(&Worker::polls);
    const std::uint64_t looks = sum_over_workers(&Worker::looks);
    serving &= polls == polls_seen;
    are_tasks_left &= looks == looks_seen;
    if (const Deadline now = Clock::now(); now >= next_tick) {
      const bool unpolled = polls == std::exchange(polls_seen, polls);
      const bool unseen = looks == std::exchange(looks_seen, looks) && !tasks_.empty();
      const bool steps_in = (unpolled || unseen) && !listening_.load() && !wake_one();
      serving = unpolled && steps_in;
      are_tasks_left = unseen && steps_in;
      const bool busy = poller_->tick() || !unpolled || !tasks_.empty();
      idle_ticks = busy ? 0 : idle_ticks + 1;
      next_tick = now + tick_interval;
    }

    direct_helper_thread(serving || are_tasks_left);
    const bool resumed = self.resume_ready();
    if ((serving && self.poll()) || resumed) {
      idle_ticks = 0;
      continue;
    }

    poller_->flush(self);
    const bool doze = idle_ticks >= idle_ticks_before_dozing;
    dozing_.store(doze);
    self.sleep(stop, doze ? next_tick + doze_interval : next_tick, Worker::Tasks::none, serving);
    if (doze && !dozing_.exchange(false)) {
      idle_ticks = 0;
      next_tick = Clock::now() + tick_interval;
    }
  }
}

}  // namespace lamellar::detail
