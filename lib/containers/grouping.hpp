#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace lamellar::detail {

/// Gives each of some things its place in the order of their locks. Those under one keep their
/// order.
void place_by_lock(std::span<const std::uint8_t> locks, std::size_t num_locks,
                   std::span<std::uint32_t> places);

}  // namespace lamellar::detail
