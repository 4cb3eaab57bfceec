#include <algorithm>
#include <utility>

#include <lamellar/detail/executor/block_cache.hpp>

#include "lib/support/sanitizers.hpp"

namespace lamellar::detail {

constinit thread_local BlockCache own_blocks;

// AddressSanitizer must see every block freed.
void BlockCache::open() noexcept { room_ = LAMELLAR_ASAN(0 *) 2048; }

void BlockCache::close() noexcept {
  room_ = 0;
  while (first_ != nullptr) release(std::exchange(first_, first_->next));
}

void* BlockCache::allocate_new(std::size_t size) {
  return ::operator new(std::max(size, block_size));
}

void BlockCache::release(void* memory) noexcept { ::operator delete(memory); }

}  // namespace lamellar::detail
