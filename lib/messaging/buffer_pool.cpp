#include "lib/messaging/buffer_pool.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace lamellar::detail {

BufferPtr BufferPool::take(std::size_t size) {
  size = std::max(size, max_command_payload);
  if (size <= most_kept_) {
    size = std::bit_ceil(size);
    Shelf& shelf = shelves_[static_cast<std::size_t>(std::countr_zero(size))];
    shelf.last_asked = ++requests_;
    if (!shelf.buffers.empty()) {
      BufferPtr buffer = std::move(shelf.buffers.back());
      shelf.buffers.pop_back();
      kept_ -= size;
      return buffer;
    }
  }
  auto buffer = std::make_unique<Buffer>(Buffer{heap_.allocate(size), nullptr});
  buffer->segment = lamella_.expose(buffer->block);
  return buffer;
}

void BufferPool::give_back(BufferPtr buffer) {
  const std::size_t size = buffer->capacity();
  if (!std::has_single_bit(size) || size > most_kept_) return;
  // The size that has gone longest without a request makes room.
  while (kept_ + size > most_kept_) {
    Shelf& stalest = *std::ranges::min_element(shelves_, {}, [](const Shelf& shelf) {
      return std::pair(shelf.buffers.empty(), shelf.last_asked);
    });
    kept_ -= stalest.buffers.back()->capacity();
    stalest.buffers.pop_back();
  }
  kept_ += size;
  shelves_[static_cast<std::size_t>(std::countr_zero(size))].buffers.push_back(std::move(buffer));
}

}  // namespace lamellar::detail
