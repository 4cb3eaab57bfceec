#pragma once

#include <cstdint>

namespace lamellar {

/// Whether each PE holds a band of a Matrix's rows or of its columns. The bands are in rank order,
/// and but for those of `from_local` the first `count % num_pes` are one wider.
enum class Partition : std::uint8_t { rows, cols };

/// `var` and `stddev` divide by n - 1.
enum class Aggregate : std::uint8_t { sum, sum_sq, prod, mean, min, max, var, stddev };

}  // namespace lamellar
