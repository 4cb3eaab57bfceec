#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "backends/lamella.hpp"
#include "lib/memory/heap.hpp"

namespace lamellar::detail {

/// Memory that a batch travels in, and that peers can read.
struct Buffer {
  HeapBlock block;
  std::unique_ptr<Segment> segment;  ///< On a network, null until the buffer is first to travel.

  [[nodiscard]] std::byte* data() const noexcept { return block.data(); }
  [[nodiscard]] std::size_t capacity() const noexcept { return block.size(); }
  /// Whether so many bytes are better copied out than sent in it.
  [[nodiscard]] bool is_too_large_for(std::size_t size) const noexcept {
    return size <= capacity() / 4;
  }
};
using BufferPtr = std::unique_ptr<Buffer>;

/// Keeps used buffers, in sizes that are powers of two, because a new one costs page faults and a
/// registration. Not thread-safe.
class BufferPool {
 public:
  /// Registrations and the freeing of buffers, which take too long for the caller's lock.
  class SlowWork {
   public:
    /// With no lock held. Throws OutOfMemory.
    void perform(Lamella& lamella);
    /// Under the pool's lock again.
    void finish();

   private:
    friend class BufferPool;

    struct Job {
      std::function<void(Lamella&)> perform;
      std::function<void()> then;
    };

    std::vector<Job> jobs_;
    std::vector<BufferPtr> to_free_;
  };

  /// It keeps up to `spare` bytes. Where no buffer needs registering, each is at most a quarter of
  /// that, and so are all together if the heap is fixed.
  BufferPool(Heap& heap, Lamella& lamella, std::size_t spare);

  /// Null unless one of that size has been kept.
  BufferPtr reuse(std::size_t size) noexcept;
  /// A new one. Any thread may call it at any time. Throws OutOfMemory.
  [[nodiscard]] BufferPtr make(std::size_t size) const;
  /// The first of those two that gives one. Throws OutOfMemory.
  BufferPtr take(std::size_t size);
  void give_back(BufferPtr buffer);

  /// Has `perform` called with no lock held, and then `then` under the pool's.
  void put_off(std::function<void(Lamella&)> perform, std::function<void()> then);

  /// For a buffer with no segment, which must not be given back before `then` has been called.
  void register_later(Buffer& buffer, std::function<void()> then);

  [[nodiscard]] bool has_slow_work() const noexcept { return has_slow_work_; }
  SlowWork take_slow_work() noexcept;

 private:
  struct SizeClass {
    std::vector<BufferPtr> buffers;
    std::uint64_t last_asked = 0;
  };

  [[nodiscard]] std::size_t capacity_for(std::size_t size) const noexcept;
  void free(BufferPtr buffer);

  Heap& heap_;
  Lamella& lamella_;
  const std::size_t largest_kept_;
  const std::size_t most_kept_;
  std::size_t kept_ = 0;
  std::uint64_t requests_ = 0;
  std::array<SizeClass, 64> size_classes_;
  SlowWork slow_work_;
  bool has_slow_work_ = false;
};

}  // namespace lamellar::detail
