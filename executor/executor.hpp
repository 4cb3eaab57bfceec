#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <string>
#include <thread>
#include <vector>

#include <lamellar/detail/executor/task_host.hpp>
#include <lamellar/sync.hpp>

#include "executor/poller.hpp"
#include "executor/task_queue.hpp"
#include "executor/worker.hpp"
#include "lib/support/recorder.hpp"

namespace lamellar::detail {

/// One PE's threads. The thread that starts it is worker 0, and schedules only while it waits.
/// Two more keep the PE going while its workers are in user code: the progress thread serves
/// messages, and the helper thread runs tasks, so that a long task does not stop the progress
/// thread.
class Executor {
 public:
  struct Options {
    std::size_t workers = 1;
    std::size_t stack_size = 0;
    bool oversubscribed = false;  ///< There are more workers than CPUs, so spinning only harms.
    TaskQueue::Kind queue = TaskQueue::Kind::stealing;
    std::size_t pes_per_cpu = 1;
  };

  explicit Executor(const Options& options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() { stop(); }

  /// `recorder` has a track for each thread, or is null.
  void start(Poller& poller, Recorder* recorder = nullptr);

  /// In place of `start`, for a caller that drives many executors from one thread: gives worker 0,
  /// to be attached for each turn.
  Worker& start_without_threads(Poller& poller) noexcept {
    poller_ = &poller;
    return workers_.front();
  }

  /// From the thread that started it, once every task has finished.
  void stop();

  void spawn(Task& task);

  /// For a task that a lock's holder may be waiting for. It starts however many others wait.
  void spawn_urgent(Task& task);

  /// Ends the main thread's sleep in the runtime, if it sleeps there.
  void wake_main() noexcept { workers_.front().wake(); }

  [[nodiscard]] bool has_sleepers() const noexcept { return sleepers_.load() != 0; }

  /// Wakes a sleeping worker for work that any of them could do. False when none sleeps.
  bool wake_one() noexcept;

  /// There is new work for the progress thread to watch over, so it must not doze.
  void rouse_progress_thread() noexcept {
    // The first look is relaxed, as a doze that it misses ends by itself.
    if (dozing_.load(std::memory_order_relaxed) && dozing_.exchange(false))
      progress_thread().wake();
  }

  [[nodiscard]] const Options& options() const noexcept { return options_; }

  /// The workers, and after them the helper thread and the progress thread.
  [[nodiscard]] std::size_t num_threads() const noexcept { return workers_.size(); }

  /// For any thread: whether `main` is in a wait that has no deadline.
  [[nodiscard]] bool main_waits() const noexcept { return workers_.front().waits_without_end(); }

  [[nodiscard]] const Worker& worker(std::size_t index) const noexcept { return workers_[index]; }

  /// The floating-point mode in which it was made, and in which handlers start.
  [[nodiscard]] FloatMode float_mode() const noexcept { return float_mode_; }

  [[nodiscard]] TaskQueue& tasks() noexcept { return tasks_; }
  [[nodiscard]] TaskHost* task_host() const noexcept { return task_host_; }
  void set_task_host(TaskHost& host) noexcept { task_host_ = &host; }
  [[nodiscard]] Poller& poller() const noexcept { return *poller_; }
  [[nodiscard]] Recorder* recorder() const noexcept { return recorder_; }

  /// The name that a thread has in the system, and in a trace.
  [[nodiscard]] std::string thread_name(std::size_t index) const;

 private:
  friend class Worker;

  Worker& progress_thread() noexcept { return workers_.back(); }
  Worker& helper_thread() noexcept { return workers_[options_.workers]; }
  void run_thread(Worker& worker);
  void run_helper_thread(Waiter& stop);
  void direct_helper_thread(bool are_tasks_left);
  void run_progress_thread(Waiter& stop);
  using Count = std::uint64_t (Worker::*)() const noexcept;
  [[nodiscard]] std::uint64_t sum_over_workers(Count count) const noexcept;
  [[nodiscard]] bool a_worker_runs_a_task() const noexcept;

  bool begin_listening() noexcept { return !listening_.exchange(true); }
  void end_listening() noexcept { listening_.store(false); }
  void count_sleeper(const Worker& worker, int change) noexcept {
    if (worker.index() < options_.workers) sleepers_ += change;
  }

  const Options options_;
  const FloatMode float_mode_ = FloatMode::current();
  Poller* poller_ = nullptr;
  TaskHost* task_host_ = nullptr;
  Recorder* recorder_ = nullptr;
  TaskQueue tasks_;
  std::deque<Worker> workers_;
  std::vector<std::thread> threads_;

  SpinLock stop_guard_;
  WaitQueue stop_waiters_ LAMELLAR_GUARDED_BY(stop_guard_);
  bool stopping_ LAMELLAR_GUARDED_BY(stop_guard_) = false;

  alignas(64) std::atomic<int> sleepers_{0};
  std::atomic<bool> listening_{false};
  std::atomic<bool> dozing_{false};
  std::atomic<bool> helper_wanted_{false};
};

}  // namespace lamellar::detail
