#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <lamellar/detail/executor/task.hpp>

namespace lamellar::detail {

/// Told when the task that installed it leaves its thread and when it comes back.
class SuspendObserver {
 public:
  virtual void on_suspend() noexcept = 0;
  virtual void on_resume() noexcept = 0;

 protected:
  ~SuspendObserver() = default;
};

/// What a task that is about to suspend competes for; see Contention.
enum class Contends : std::uint8_t { no, for_lock, for_budget };

/// A guarded stack that runs one task after another. It is made, resumed and destroyed by one
/// thread, so the `thread_local` addresses that a compiler keeps across a wait stay right.
class Fiber {
 public:
  /// Throws OutOfMemory, naming vm.max_map_count.
  explicit Fiber(std::size_t stack_size);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// About how many stacks of that size the kernel lets the process map.
  static std::size_t most_in_process(std::size_t stack_size);
  /// How many exist.
  static std::size_t count_in_process() noexcept;

  void assign(Task& task) noexcept {
    task_ = &task;
    ++tasks_run_;
  }

  [[nodiscard]] std::span<const std::byte> stack() const noexcept { return stack_; }

  /// With the address, it tells one task from another.
  [[nodiscard]] std::size_t tasks_run() const noexcept { return tasks_run_; }

  /// From the scheduler: runs until the task suspends or returns. True when it has returned.
  bool resume() noexcept;

  /// From the task: goes back to the scheduler.
  void suspend() noexcept;

  Fiber* next = nullptr;
  SuspendObserver* observer = nullptr;
  Contends contends = Contends::no;

 private:
  /// The Itanium C++ ABI's per-thread record of exceptions being thrown and handled.
  struct ExceptionState {
    void* caught = nullptr;
    unsigned int uncaught = 0;
  };

  /// What the sanitizers need to follow a switch of stacks.
  struct SanitizerState {
    void* fake_stack = nullptr;
    const void* scheduler_stack = nullptr;
    std::size_t scheduler_stack_size = 0;
    void* fiber = nullptr;
    void* scheduler = nullptr;
  };

  [[noreturn]] void run_tasks(void* scheduler) noexcept;
  void arrive(void* scheduler) noexcept;

  std::span<std::byte> stack_;
  void* context_ = nullptr;  // of whichever side is not running
  Task* task_ = nullptr;
  std::size_t tasks_run_ = 0;
  ExceptionState* thread_exceptions_;
  ExceptionState other_exceptions_;
  [[maybe_unused]] SanitizerState sanitizer_;
};

}  // namespace lamellar::detail
