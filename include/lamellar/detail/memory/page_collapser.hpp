#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <lamellar/detail/support/export.hpp>

namespace lamellar::detail {

/// Moves shared memory onto huge pages while it is used at random, which most systems never do by
/// themselves. It goes slowly enough for each move to pay, and leaves out what is mostly untouched.
/// Any thread may use it.
class LAMELLAR_EXPORT PageCollapser {
 public:
  static constexpr std::uint64_t accesses_per_page = 1 << 18;

  /// Before any access.
  void watch(std::span<std::byte> memory);

  /// It may take a millisecond, so the caller holds no spin lock.
  void count_accesses(std::size_t count) noexcept {
    if (untried_.load(std::memory_order_relaxed) != 0) advance(count);
  }

 private:
  void advance(std::size_t count) noexcept;

  std::byte* first_ = nullptr;
  std::vector<std::atomic<bool>> is_tried_;
  // Relaxed is enough for these, as they publish nothing.
  std::atomic<std::size_t> untried_{0};
  alignas(64) std::atomic<std::uint64_t> accesses_{0};
};

}  // namespace lamellar::detail
