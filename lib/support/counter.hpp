#pragma once

#include <atomic>
#include <cstdint>

namespace lamellar::detail {

/// Adds to a counter that others may read but that has one writer at a time, which spares the
/// atomic read-modify-write. The writer's own load can be relaxed. The store releases the work that
/// is counted, so whoever sees it finished also sees what it started. It is no fence for later
/// loads. Gives the new count.
[[gnu::always_inline]] inline std::uint64_t bump(std::atomic<std::uint64_t>& counter,
                                                 std::uint64_t amount = 1) noexcept {
  const std::uint64_t count = counter.load(std::memory_order_relaxed) + amount;
  counter.store(count, std::memory_order_release);
  return count;
}

}  // namespace lamellar::detail
