#pragma once

#include <cstddef>
#include <new>

#include <lamellar/detail/support/export.hpp>

namespace lamellar::detail {

/// One thread's freed blocks of one size. The allocator's own cache holds only a few, and futures
/// come and go by the thousand.
class BlockCache {
 public:
  static constexpr std::size_t block_size = 104;

  /// Any size, of which only those up to `block_size` are kept.
  [[nodiscard]] void* allocate(std::size_t size) {
    Block* const block = first_;
    if (size > block_size || block == nullptr) [[unlikely]] {
      return allocate_new(size);
    }
    first_ = block->next;
    ++room_;
    return block;
  }

  void deallocate(void* memory, std::size_t size) noexcept {
    if (size > block_size || room_ == 0) [[unlikely]] {
      return release(memory);
    }
    first_ = ::new (memory) Block{first_};
    --room_;
  }

  /// It keeps nothing but between these calls.
  void open() noexcept;
  void close() noexcept;

 private:
  struct Block {
    Block* next;
  };

  LAMELLAR_EXPORT static void* allocate_new(std::size_t size);
  LAMELLAR_EXPORT static void release(void* memory) noexcept;

  Block* first_ = nullptr;
  std::size_t room_ = 0;
};

/// It is open on the executor's threads.
LAMELLAR_EXPORT extern constinit thread_local BlockCache own_blocks
    [[gnu::tls_model("initial-exec")]];

}  // namespace lamellar::detail
