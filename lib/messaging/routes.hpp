#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <lamellar/detail/messaging/outbox.hpp>

#include "lib/bootstrap/grid.hpp"

namespace lamellar::detail {

/// `Grid::next_hop` as a table, which is the same for all PEs whose rows have one length.
class Routes {
 public:
  Routes(const Grid& grid, Pe from);

  /// By destination.
  [[nodiscard]] const Route* table() const noexcept { return table_.data(); }

  /// Those that are reached through one column of the row, by `Route::index`.
  [[nodiscard]] std::span<const std::uint32_t> destinations(std::size_t column) const noexcept {
    return destinations_[column];
  }

 private:
  std::vector<Route> table_;
  std::vector<std::vector<std::uint32_t>> destinations_;
};

}  // namespace lamellar::detail
