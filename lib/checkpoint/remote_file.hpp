#pragma once

#include <cstdint>
#include <span>

#include <lamellar/detail/collectives/collective.hpp>

namespace lamellar::detail {

/// A descriptor that some PE holds open, and that any PE can read through it.
struct RemoteFile {
  /// Calls `take(bytes, offset)` for the pieces of a run in order, with several on their way.
  void for_each_piece(TeamState& world, Slice run,
                      FunctionRef<void(std::span<const std::byte>, std::uint64_t)> take) const;

  void read(TeamState& world, std::uint64_t offset, std::span<std::byte> bytes) const;

  Pe pe = 0;
  int fd = -1;
};

}  // namespace lamellar::detail
