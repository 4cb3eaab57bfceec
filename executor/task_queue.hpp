#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include <lamellar/detail/support/locks.hpp>

#include "executor/asio_queue.hpp"
#include "executor/task_deque.hpp"

namespace lamellar::detail {

/// The tasks of one PE that have not started: a deque for each of the executor's threads, and
/// one that the user's threads share; or else one Asio queue for all.
class TaskQueue {
 public:
  enum class Kind : std::uint8_t { stealing, asio };

  TaskQueue(std::size_t threads, Kind kind)
      : slots_(threads + 1), asio_(kind == Kind::asio ? std::make_unique<AsioQueue>() : nullptr) {}

  void push(std::size_t thread, Task& task);
  void push_from_outside(Task& task);

  /// Urgent tasks are taken first, oldest first, and also by threads that hold the others back.
  void push_urgent(Task& task);
  Task* pop_urgent() noexcept { return has_urgent() ? take_urgent() : nullptr; }
  [[nodiscard]] bool has_urgent() const noexcept { return has_urgent_; }

  /// The thread's own newest task, or Asio's oldest.
  Task* pop(std::size_t thread) noexcept {
    return asio_ ? asio_->take() : slots_[thread].deque.pop();
  }

  /// The same, but only if the newest is that one. Never for Asio.
  Task* pop_if(std::size_t thread, const Task& task) noexcept {
    TaskDeque& deque = slots_[thread].deque;
    return deque.newest() == &task ? deque.pop() : nullptr;
  }

  /// The oldest task of some other thread.
  Task* steal(std::size_t thread) noexcept;

  [[nodiscard]] bool empty() const noexcept;
  /// How many of those that the thread pushed are still here.
  [[nodiscard]] std::size_t size(std::size_t thread) const noexcept {
    const Slot& slot = slots_[thread];
    return asio_ ? slot.in_asio.load() : slot.deque.size();
  }
  /// The same for those that the user's threads pushed.
  [[nodiscard]] std::size_t size_from_outside() const noexcept { return size(slots_.size() - 1); }

  [[nodiscard]] std::uint64_t pushes() const noexcept;
  [[nodiscard]] std::uint64_t steals() const noexcept;

 private:
  struct Slot {
    TaskDeque deque;
    std::size_t victim = 0;
    std::atomic<std::size_t> in_asio{0};
    std::atomic<std::uint64_t> pushes{0};
    std::atomic<std::uint64_t> steals{0};
  };

  Task* take_urgent() noexcept;

  std::vector<Slot> slots_;
  const std::unique_ptr<AsioQueue> asio_;
  ThreadMutex outside_mutex_;  // makes a thread the owner of the last slot

  alignas(64) std::atomic<bool> has_urgent_{false};
  SpinLock urgent_lock_;
  std::deque<Task*> urgent_ LAMELLAR_GUARDED_BY(urgent_lock_);
  std::atomic<std::uint64_t> urgent_pushes_{0};
};

}  // namespace lamellar::detail
