#include "lib/messaging/buffer_pool.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace lamellar::detail {

BufferPtr BufferPool::take(std::size_t size) {
  size = std::max(size, max_command_payload);
  if (size <= most_kept_) {
    size = std::bit_ceil(size);
    std::vector<BufferPtr>& shelf = shelves_[static_cast<std::size_t>(std::countr_zero(size))];
    if (!shelf.empty()) {
      BufferPtr buffer = std::move(shelf.back());
      shelf.pop_back();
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
  // Sizes that are no longer in use make room, the largest first.
  for (auto shelf = shelves_.rbegin(); kept_ + size > most_kept_; ++shelf) {
    for (; !shelf->empty() && kept_ + size > most_kept_; shelf->pop_back()) {
      kept_ -= shelf->back()->capacity();
    }
  }
  kept_ += size;
  shelves_[static_cast<std::size_t>(std::countr_zero(size))].push_back(std::move(buffer));
}

}  // namespace lamellar::detail
