#pragma once

#include <lamellar/detail/containers/sparse_part.hpp>

namespace lamellar::detail {

/// Gives none if they would be too short to pay.
DiagonalRuns find_diagonal_runs(const SparseBand& band);

}  // namespace lamellar::detail
