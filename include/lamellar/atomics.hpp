#pragma once

#include <cstdint>

namespace lamellar {

/// Who performs the atomic operations of a SharedMemoryRegion.
enum class Atomics : std::uint8_t {
  cpu,      ///< The owner's CPU, so they are also atomic with `std::atomic_ref`.
  network,  ///< The network card, where it can. They are then atomic only with each other.
};

}  // namespace lamellar
