#pragma once

#include <cstddef>
#include <new>
#include <vector>

#include "lib/support/sanitizers.hpp"

namespace lamellar::detail {

/// Freed blocks of one size, for one thread. The allocator's own cache holds only a few, and
/// futures come and go by the thousand.
class BlockCache {
 public:
  static constexpr std::size_t block_size = 104;

  BlockCache() { blocks_.reserve(most_kept); }
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache() {
    for (void* block : blocks_) ::operator delete(block);
  }

  static void* make() { return ::operator new(block_size); }

  void* take() {
    if (blocks_.empty()) return make();
    void* const block = blocks_.back();
    blocks_.pop_back();
    return block;
  }

  /// False when it has enough.
  bool keep(void* block) noexcept {
    if (blocks_.size() == most_kept) return false;
    blocks_.push_back(block);
    return true;
  }

 private:
  // AddressSanitizer must see every block freed.
  static constexpr std::size_t most_kept = LAMELLAR_ASAN(0 *) 2048;

  std::vector<void*> blocks_;
};

}  // namespace lamellar::detail
