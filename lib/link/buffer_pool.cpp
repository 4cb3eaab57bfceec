#include "lib/link/buffer_pool.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace lamellar::detail {

BufferPtr BufferPool::take(std::size_t size) {
  size = std::max(size, max_command_payload);
  if (size <= most_kept_) {
    size = std::bit_ceil(size);
    SizeClass& size_class = size_classes_[static_cast<std::size_t>(std::countr_zero(size))];
    size_class.last_asked = ++requests_;
    if (!size_class.buffers.empty()) {
      BufferPtr buffer = std::move(size_class.buffers.back());
      size_class.buffers.pop_back();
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
    SizeClass& stalest =
        *std::ranges::min_element(size_classes_, {}, [](const SizeClass& size_class) {
          return std::pair(size_class.buffers.empty(), size_class.last_asked);
        });
    kept_ -= stalest.buffers.back()->capacity();
    stalest.buffers.pop_back();
  }
  kept_ += size;
  size_classes_[static_cast<std::size_t>(std::countr_zero(size))].buffers.push_back(
      std::move(buffer));
}

}  // namespace lamellar::detail
