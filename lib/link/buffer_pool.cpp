#include "lib/link/buffer_pool.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include <lamellar/error.hpp>

namespace lamellar::detail {

BufferPool::BufferPool(Heap& heap, Lamella& lamella, std::size_t spare)
    : heap_(heap),
      lamella_(lamella),
      largest_kept_(lamella.registers_memory() ? spare : spare / 4),
      most_kept_(heap.growth() == Heap::Growth::fixed ? largest_kept_ : spare) {}

std::size_t BufferPool::capacity_for(std::size_t size) const noexcept {
  size = std::max(size, max_command_payload);
  return size <= largest_kept_ ? std::bit_ceil(size) : size;
}

BufferPtr BufferPool::reuse(std::size_t size) noexcept {
  size = capacity_for(size);
  if (size > largest_kept_) return nullptr;
  SizeClass& size_class = size_classes_[static_cast<std::size_t>(std::countr_zero(size))];
  size_class.last_asked = ++requests_;
  if (size_class.buffers.empty()) return nullptr;
  BufferPtr buffer = std::move(size_class.buffers.back());
  size_class.buffers.pop_back();
  kept_ -= size;
  return buffer;
}

BufferPtr BufferPool::make(std::size_t size) const {
  auto buffer = std::make_unique<Buffer>(Buffer{heap_.allocate(capacity_for(size)), nullptr});
  if (!lamella_.registers_memory()) buffer->segment = lamella_.expose(buffer->block);
  return buffer;
}

BufferPtr BufferPool::take(std::size_t size) {
  if (BufferPtr buffer = reuse(size)) return buffer;
  try {
    return make(size);
  } catch (const OutOfMemory&) {
    if (std::exchange(slow_work_.to_free_, {}).empty()) throw;
    return make(size);
  }
}

void BufferPool::give_back(BufferPtr buffer) {
  const std::size_t size = buffer->capacity();
  if (!std::has_single_bit(size) || size > largest_kept_) return free(std::move(buffer));
  // The size that has gone longest without a request makes room.
  while (kept_ + size > most_kept_) {
    SizeClass& stalest =
        *std::ranges::min_element(size_classes_, {}, [](const SizeClass& size_class) {
          return std::pair(size_class.buffers.empty(), size_class.last_asked);
        });
    kept_ -= stalest.buffers.back()->capacity();
    free(std::move(stalest.buffers.back()));
    stalest.buffers.pop_back();
  }
  kept_ += size;
  size_classes_[static_cast<std::size_t>(std::countr_zero(size))].buffers.push_back(
      std::move(buffer));
}

void BufferPool::free(BufferPtr buffer) {
  // The program may need this room as soon as it hears that its message has arrived.
  const bool is_needed =
      heap_.growth() == Heap::Growth::fixed || buffer->capacity() > largest_kept_;
  if (is_needed && !lamella_.registers_memory()) return;
  slow_work_.to_free_.push_back(std::move(buffer));
  has_slow_work_ = true;
}

void BufferPool::put_off(std::function<void(Lamella&)> perform, std::function<void()> then) {
  slow_work_.jobs_.push_back({std::move(perform), std::move(then)});
  has_slow_work_ = true;
}

void BufferPool::register_later(Buffer& buffer, std::function<void()> then) {
  // Others look at the buffer's own under the lock.
  const auto segment = std::make_shared<std::unique_ptr<Segment>>();
  put_off([&buffer, segment](Lamella& lamella) { *segment = lamella.expose(buffer.block); },
          [&buffer, segment, then = std::move(then)] {
            buffer.segment = std::move(*segment);
            then();
          });
}

BufferPool::SlowWork BufferPool::take_slow_work() noexcept {
  has_slow_work_ = false;
  return std::exchange(slow_work_, {});
}

void BufferPool::SlowWork::perform(Lamella& lamella) {
  LAMELLAR_ASSERT(held_locks::empty());
  to_free_.clear();
  for (const Job& job : jobs_) job.perform(lamella);
}

void BufferPool::SlowWork::finish() {
  for (const Job& job : jobs_) job.then();
}

}  // namespace lamellar::detail
