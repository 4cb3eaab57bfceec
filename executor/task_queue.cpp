#include "executor/task_queue.hpp"

#include <algorithm>

#include "lib/support/counter.hpp"

namespace lamellar::detail {

void TaskQueue::push(std::size_t thread, Task& task) {
  Slot& slot = slots_[thread];
  bump(slot.pushes);
  if (asio_) {
    asio_->push(task, slot.in_asio);
  } else {
    slot.deque.push(task);
  }
}

void TaskQueue::push_from_outside(Task& task) {
  const ScopedLock lock(outside_mutex_);
  push(slots_.size() - 1, task);
}

void TaskQueue::push_urgent(Task& task) {
  const ScopedLock lock(urgent_lock_);
  urgent_.push_back(&task);
  bump(urgent_pushes_);
  has_urgent_ = true;
}

Task* TaskQueue::take_urgent() noexcept {
  const ScopedLock lock(urgent_lock_);
  if (urgent_.empty()) return nullptr;
  Task* const task = urgent_.front();
  urgent_.pop_front();
  has_urgent_ = !urgent_.empty();
  return task;
}

Task* TaskQueue::steal(std::size_t thread) noexcept {
  if (std::ranges::all_of(slots_, [](const Slot& slot) { return slot.deque.empty(); }))
    return nullptr;
  Slot& own = slots_[thread];
  for (std::size_t tries = slots_.size(); tries > 0; --tries) {
    if (++own.victim == slots_.size()) own.victim = 0;
    if (own.victim == thread) continue;
    if (Task* task = slots_[own.victim].deque.steal()) {
      bump(own.steals);
      return task;
    }
  }
  return nullptr;
}

bool TaskQueue::empty() const noexcept {
  if (has_urgent()) return false;
  if (asio_) return asio_->empty();
  return std::ranges::all_of(slots_, [](const Slot& slot) { return slot.deque.empty(); });
}

std::uint64_t TaskQueue::pushes() const noexcept {
  std::uint64_t total = urgent_pushes_;
  for (const Slot& slot : slots_) total += slot.pushes;
  return total;
}

std::uint64_t TaskQueue::steals() const noexcept {
  std::uint64_t total = 0;
  for (const Slot& slot : slots_) total += slot.steals;
  return total;
}

}  // namespace lamellar::detail
