#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "executor/task_deque.hpp"

namespace lamellar::detail {

/// The tasks of one PE that have not started: a deque for each of the executor's threads, and
/// one that the user's threads share.
class TaskQueue {
 public:
  explicit TaskQueue(std::size_t threads) : slots_(threads + 1) {}

  void push(std::size_t thread, Task& task);
  void push_from_outside(Task& task);

  /// The thread's own newest task.
  Task* pop(std::size_t thread) noexcept { return slots_[thread].deque.pop(); }

  /// The oldest task of some other thread.
  Task* steal(std::size_t thread) noexcept;

  [[nodiscard]] bool empty() const noexcept;
  [[nodiscard]] std::size_t size(std::size_t thread) const noexcept {
    return slots_[thread].deque.size();
  }
  [[nodiscard]] std::uint64_t pushes() const noexcept;
  [[nodiscard]] std::uint64_t steals() const noexcept;

 private:
  struct Slot {
    TaskDeque deque;
    std::size_t victim = 0;
    std::atomic<std::uint64_t> pushes{0};
    std::atomic<std::uint64_t> steals{0};
  };

  std::vector<Slot> slots_;
  std::mutex outside_mutex_;
};

}  // namespace lamellar::detail
