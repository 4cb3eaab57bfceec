#pragma once

#include <sys/types.h>

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include <lamellar/detail/support/deadline.hpp>
#include <lamellar/detail/support/intrusive_queue.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>

#include "executor/crowd.hpp"
#include "executor/fiber.hpp"
#include "executor/spin_time.hpp"
#include "executor/stall_watch.hpp"
#include "executor/waiter.hpp"
#include "lib/support/counter.hpp"
#include "lib/support/fatal_signals.hpp"

namespace lamellar::detail {

class Executor;

/// The scheduler of one thread. It runs on the thread's own stack and switches to a fiber for
/// each task. Only `make_ready`, `wake` and the atomic readers may be used by other threads.
class alignas(64) Worker {
 public:
  /// Whether a round of scheduling may start tasks.
  enum class Tasks : std::uint8_t { none, urgent, any };

  Worker(Executor& executor, std::size_t index);

  /// Null on a thread that the user made.
  static Worker* current() noexcept { return current_; }

  /// Makes this the calling thread's worker, and ends that.
  void attach();
  void detach();

  [[nodiscard]] Executor& executor() const noexcept { return executor_; }
  [[nodiscard]] std::size_t index() const noexcept { return index_; }

  /// The running task's fiber; null in `main` and in the scheduler.
  [[nodiscard]] Fiber* fiber() const noexcept { return fiber_.load(std::memory_order_relaxed); }

  /// How many rounds have polled the network; it stands still while the thread is away.
  [[nodiscard]] std::uint64_t polls() const noexcept {
    return polls_.load(std::memory_order_relaxed);
  }

  /// How many were for tasks too. It stands still while `main` only serves messages.
  [[nodiscard]] std::uint64_t looks() const noexcept {
    return looks_.load(std::memory_order_relaxed);
  }

  /// Whether the thread is outside any task and scope.
  [[nodiscard]] bool is_in_main() const noexcept {
    return fiber() == nullptr && current_no_suspend_scope == nullptr;
  }
  /// If it has no task to resume either, it may spin for a moment in place of a wait. It must count
  /// that as a poll.
  [[nodiscard]] bool may_spin() const noexcept {
    return is_in_main() && !is_recorded_ &&
           (suspended_ == 0 || (ready_.empty() && timers_.empty() && !has_woken_tasks()));
  }
  void count_poll() {
    // A thread that always has messages to serve never sleeps, but `main` may be stuck all the
    // same.
    constexpr std::uint64_t polls_per_stall_check = 256;
    if (bump(polls_) % polls_per_stall_check == 0) stalls_.check();
  }

  [[nodiscard]] bool waits_without_end() const noexcept {
    return endless_wait_.load(std::memory_order_relaxed) != nullptr;
  }

  [[nodiscard]] StallWatch& stalls() noexcept { return stalls_; }

  /// Whether its spans are wanted.
  [[nodiscard]] bool is_recorded() const noexcept { return is_recorded_; }

  /// From the scheduler or the poller: runs the task until it returns or first suspends.
  void run_now(Task& task);

  /// From a task that is about to wait for this one: if that is the newest in the thread's queue,
  /// runs it now, until it returns or first suspends. That spares a round of scheduling.
  bool run_if_next(const Task& task);

  /// So many tasks are suspended here that no task or request should start while those keep
  /// finishing. Those in a Contention are counted apart.
  bool crowded() noexcept { return is_full(waiting_); }
  /// The same crowd has had to grow, because none of it finished.
  [[nodiscard]] bool is_overcrowded() const noexcept { return waiting_.has_grown(); }

  /// So many handlers are in a Contention here that no more of their kinds should start.
  bool has_many_contending_handlers() noexcept { return is_full(contending_handlers_); }
  /// So many tasks are in a Contention here that only urgent ones can be sure to start.
  [[nodiscard]] bool has_many_contending_tasks() const noexcept {
    return contending_tasks_.may_be_full();
  }

  /// The name of the handler that has the thread, if one has. Any thread may read it.
  [[nodiscard]] const char* handler_name() const noexcept {
    return handler_name_.load(std::memory_order_acquire);
  }
  void set_handler_name(const char* name) noexcept {
    handler_name_.store(name, std::memory_order_release);
  }

  /// The system's id of its thread; 0 until it has one. Any thread may read it.
  [[nodiscard]] pid_t thread_id() const noexcept { return thread_id_; }
  /// Whether other threads have ended waits of its tasks, which it has yet to resume.
  [[nodiscard]] bool has_woken_tasks() const noexcept { return woken_.load() != nullptr; }

  /// Sends what is buffered and lets everything else run once.
  void yield();

  /// Lets arrivals and suspended tasks run once, without sending half-filled buffers or starting
  /// tasks: for a sender that would otherwise never let its thread receive. False if it is known
  /// that there were none.
  bool serve();

  /// From `main` or a thread's loop: schedules until the waiter is woken or the deadline passes.
  void run_until_woken(const Waiter& waiter, Deadline deadline);

  /// From a task.
  void suspend_until_woken(Waiter& waiter, Deadline deadline);

  /// Queues a suspended fiber of this worker to be resumed.
  void make_ready(Fiber& fiber) noexcept;

  /// Ends the worker's sleep; false if it was awake. Call it after a sequentially consistent write
  /// of whatever it should find.
  bool wake() noexcept;

  // The parts of the scheduler, from which the progress thread builds its own loop.

  /// Resumes tasks whose waits have ended. False when there were none.
  bool resume_ready();
  bool poll();
  bool start_task(Tasks tasks);

  /// Sleeps until woken, the deadline, a timer, or (if `may_listen` and no other thread listens)
  /// an arrival. It does not sleep if the waiter is woken or one of `tasks` could start.
  void sleep(const Waiter& waiter, Deadline deadline, Tasks tasks, bool may_listen);

 private:
  enum class Sleep : std::uint32_t { awake, parked, listening };

  bool is_full(std::derived_from<Crowd> auto& crowd) noexcept {
    return crowd.is_large() && crowd.is_full(next_stack());
  }
  /// The task that runs a batch's handlers asks before each, and has its stack already.
  [[nodiscard]] Crowd::NextStack next_stack() const noexcept {
    return spare_.empty() && fiber() == nullptr ? Crowd::NextStack::fresh
                                                : Crowd::NextStack::reused;
  }

  bool serve_once();
  bool step(Tasks tasks);
  void enter(Fiber& fiber);
  void switch_to(Fiber& fiber);
  void leave(Fiber& fiber);
  void expire_timers();
  void work_off(std::size_t length);
  void start_queued(Task& task);
  const Crowd* crowd_that_holds_tasks_back() noexcept {
    if (crowded()) return &waiting_;
    return is_full(contending_tasks_) ? &contending_tasks_ : nullptr;
  }
  bool holds_tasks_back() noexcept { return crowd_that_holds_tasks_back() != nullptr; }
  [[nodiscard]] bool has_task(Tasks tasks) const noexcept;

  [[gnu::tls_model("initial-exec")]] static inline thread_local Worker* current_ = nullptr;

  Executor& executor_;
  const std::size_t index_;
  const std::size_t stack_size_;
  // The next three are relaxed, as other threads take them as hints and follow neither pointer.
  std::atomic<Fiber*> fiber_{nullptr};
  std::atomic<const Waiter*> endless_wait_{nullptr};  // of the thread itself
  std::atomic<std::uint64_t> polls_{0};
  std::atomic<std::uint64_t> looks_{0};
  // Its release publishes the name's text to the thread that reports a block.
  std::atomic<const char*> handler_name_{nullptr};
  std::atomic<pid_t> thread_id_{0};
  IntrusiveQueue<Fiber> ready_;
  IntrusiveQueue<Fiber> spare_;
  std::size_t spare_count_ = 0;
  std::multimap<Deadline, Waiter*> timers_;
  unsigned shortcuts_ = 0;
  bool only_serving_ = false;
  std::optional<Deadline> last_served_;  // when `serve` last ended, if it had found anything
  std::size_t held_back_ = 0;            // the queue's length when a task last joined a full crowd
  bool is_recorded_ = false;
  SpinTime spin_time_;
  StallWatch stalls_;
  std::optional<SignalStack> signal_stack_;

  std::size_t suspended_ = 0;
  const Crowd::Shares shares_;
  WaitingCrowd waiting_;
  ContendingCrowd contending_tasks_;
  ContendingCrowd contending_handlers_;
  const std::size_t most_spare_;

  alignas(64) std::atomic<Fiber*> woken_{nullptr};  // a stack, pushed by other threads
  std::atomic<Sleep> sleep_{Sleep::awake};
};

/// Marks the calling task's waits as being for a lock, or for room in a budget. Starting more work
/// of the same kind would only lengthen that queue, so its size is capped well below the number of
/// stacks that a process can have.
class Contention {
 public:
  explicit Contention(Contends kind) noexcept
      : fiber_(Worker::current() != nullptr ? Worker::current()->fiber() : nullptr),
        before_(fiber_ != nullptr ? std::exchange(fiber_->contends, kind) : Contends::no) {}
  Contention(const Contention&) = delete;
  Contention& operator=(const Contention&) = delete;
  ~Contention() {
    if (fiber_ != nullptr) fiber_->contends = before_;
  }

 private:
  Fiber* const fiber_;
  const Contends before_;
};

}  // namespace lamellar::detail
