#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "backends/lamella.hpp"
#include "lib/memory/heap.hpp"

namespace lamellar::detail {

/// Memory that a batch travels in, and that peers can read.
struct Buffer {
  HeapBlock block;
  std::unique_ptr<Segment> segment;

  [[nodiscard]] std::byte* data() const noexcept { return block.data(); }
  [[nodiscard]] std::size_t capacity() const noexcept { return block.size(); }
};
using BufferPtr = std::unique_ptr<Buffer>;

/// Keeps used buffers, in sizes that are powers of two, because a new one costs page faults and a
/// registration. Not thread-safe.
class BufferPool {
 public:
  BufferPool(Heap& heap, Lamella& lamella, std::size_t most_kept)
      : heap_(heap), lamella_(lamella), most_kept_(most_kept) {}

  /// Throws OutOfMemory.
  BufferPtr take(std::size_t size);
  void give_back(BufferPtr buffer);

 private:
  struct SizeClass {
    std::vector<BufferPtr> buffers;
    std::uint64_t last_asked = 0;
  };
  Heap& heap_;
  Lamella& lamella_;
  const std::size_t most_kept_;
  std::size_t kept_ = 0;
  std::uint64_t requests_ = 0;
  std::array<SizeClass, 64> size_classes_;
};

}  // namespace lamellar::detail
