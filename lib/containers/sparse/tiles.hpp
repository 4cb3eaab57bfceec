#pragma once

#include <cstddef>

#include <lamellar/detail/containers/sparse_part.hpp>

// How a product meets columns that jump about.
namespace lamellar::detail {

/// Tries some entries from the middle on a model of the cache that is a core's own.
bool has_scattered_columns(const SparseBand& band);

/// The entries that a task should have for tiles to pay, or 0 if they would not: x is then so long
/// that a task would seldom use one of its cache lines twice.
std::size_t entries_for_tiles(const SparseBand& band, std::size_t workers);

/// For the tasks of that plan.
SparseTiles make_tiles(const TeamState& team, const SparseBand& band, const ProductPlan& plan,
                       std::size_t value_size);

}  // namespace lamellar::detail
