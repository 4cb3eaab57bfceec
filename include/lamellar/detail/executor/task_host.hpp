#pragma once

#include <cstddef>
#include <cstdint>

#include <lamellar/detail/executor/task.hpp>
#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/scopes.hpp>

namespace lamellar::detail {

/// Queues the program's tasks on behalf of a World, which counts them and bounds their memory.
class TaskHost {
 public:
  /// That of the calling thread's PE. Throws Error if the process has no World.
  LAMELLAR_EXPORT static TaskHost& current();
  /// Sets what `current` gives on threads that belong to no executor; null for none.
  static void set_for_process(TaskHost* host) noexcept;

  /// Queues a task, which `wait_all` and `quiesce` wait for until `end_task`.
  virtual void begin_task(Task& task) = 0;
  /// The same for a task that starts however many others wait; see `Executor::spawn_urgent`.
  virtual void begin_urgent_task(Task& task) = 0;
  virtual void end_task() noexcept = 0;

  /// Slows a caller that spawns faster than its tasks finish. One that spawns only a few never
  /// waits.
  void pace_spawning(std::size_t task_size) {
    constexpr std::size_t between_looks = std::size_t{32} << 10;
    const std::size_t spawned = current_scopes.spawned_bytes + task_size;
    current_scopes.spawned_bytes =
        spawned < between_looks ? static_cast<std::uint32_t>(spawned) : 0;
    if (spawned >= between_looks) [[unlikely]] {
      wait_for_queued_tasks(task_size);
    }
  }

 protected:
  ~TaskHost() = default;

  /// Waits while the caller's queue holds more tasks of that size than the budget allows.
  virtual void wait_for_queued_tasks(std::size_t task_size) = 0;
};

}  // namespace lamellar::detail
