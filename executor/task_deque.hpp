#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include <lamellar/detail/executor/task.hpp>

namespace lamellar::detail {

/// A Chase-Lev deque: its owner pushes and pops the newest task, and others steal the oldest.
/// The ends are read and written in sequential consistency where the algorithm needs a fence.
///
/// Only the owner writes `bottom_`, `ring_` and the slots, so its own loads of them are relaxed. A
/// slot is relaxed for thieves too, as every store to `bottom_` publishes the slots below it.
class TaskDeque {
 public:
  TaskDeque() { ring_ = rings_.emplace_back(std::make_unique<Ring>(initial_capacity)).get(); }

  void push(Task& task) {
    const std::int64_t bottom = bottom_.load(std::memory_order_relaxed);
    // This pairs with a thief's move of the top, so a slot has been read before it is reused.
    const std::int64_t top = top_.load(std::memory_order_acquire);
    Ring* ring = ring_.load(std::memory_order_relaxed);
    if (bottom - top == static_cast<std::int64_t>(ring->size())) ring = grow(*ring, top, bottom);
    slot(*ring, bottom).store(&task, std::memory_order_relaxed);
    // A release would not do: the spawner looks for sleepers next, and they look here.
    bottom_.store(bottom + 1);
  }

  Task* pop() noexcept {
    if (empty()) return nullptr;
    const std::int64_t bottom = bottom_.load(std::memory_order_relaxed) - 1;
    bottom_.store(bottom);
    std::int64_t top = top_.load();
    Task* task =
        slot(*ring_.load(std::memory_order_relaxed), bottom).load(std::memory_order_relaxed);
    if (top < bottom) return task;
    // The last task goes to whoever moves the top.
    const bool won = top == bottom && top_.compare_exchange_strong(top, top + 1);
    // The deque is empty with either value, so no later load needs a fence after this.
    bottom_.store(bottom + 1, std::memory_order_release);
    return won ? task : nullptr;
  }

  /// For the owner: what `pop` would give, unless that is null.
  [[nodiscard]] const Task* newest() const noexcept {
    return slot(*ring_.load(std::memory_order_relaxed), bottom_.load(std::memory_order_relaxed) - 1)
        .load(std::memory_order_relaxed);
  }

  /// Null when empty, or when another thread took the task first.
  Task* steal() noexcept {
    std::int64_t top = top_.load();
    if (top >= bottom_.load()) return nullptr;
    Task* task = slot(*ring_.load(std::memory_order_acquire), top).load(std::memory_order_relaxed);
    return top_.compare_exchange_strong(top, top + 1) ? task : nullptr;
  }

  [[nodiscard]] std::size_t size() const noexcept {
    return static_cast<std::size_t>(std::max<std::int64_t>(bottom_.load() - top_.load(), 0));
  }
  [[nodiscard]] bool empty() const noexcept { return top_.load() >= bottom_.load(); }

 private:
  using Ring = std::vector<std::atomic<Task*>>;
  static constexpr std::size_t initial_capacity = 256;

  static std::atomic<Task*>& slot(Ring& ring, std::int64_t index) noexcept {
    return ring[static_cast<std::size_t>(index) & (ring.size() - 1)];
  }

  Ring* grow(Ring& old, std::int64_t top, std::int64_t bottom) {
    Ring* ring = rings_.emplace_back(std::make_unique<Ring>(2 * old.size())).get();
    for (std::int64_t i = top; i < bottom; ++i) {
      slot(*ring, i).store(slot(old, i).load(std::memory_order_relaxed), std::memory_order_relaxed);
    }
    // This publishes the copied slots to the acquire in `steal`.
    ring_.store(ring, std::memory_order_release);
    return ring;
  }

  alignas(64) std::atomic<std::int64_t> top_{0};
  alignas(64) std::atomic<std::int64_t> bottom_{0};
  std::atomic<Ring*> ring_{nullptr};
  std::vector<std::unique_ptr<Ring>> rings_;  // a thief may still be reading an outgrown one
};

}  // namespace lamellar::detail
