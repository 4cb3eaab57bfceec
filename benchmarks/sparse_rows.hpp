#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

// The matrices that our product and PETSc's are timed on. All numbers are small integers, so that
// the results can be checked exactly.
namespace bench {

inline constexpr std::uint64_t sparse_order = 1'000'000;
using SparseRow = std::vector<std::pair<std::uint64_t, double>>;

/// The finaliser of SplitMix64.
inline std::uint64_t scrambled(std::uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

inline double x_at(std::uint64_t index) { return static_cast<double>(scrambled(index) % 17); }

/// Of seven points on a cube.
inline SparseRow laplacian_row(std::uint64_t i) {
  SparseRow row{{i, 6}};
  for (const std::uint64_t stride : {1, 100, 10'000}) {
    if (i / stride % 100 > 0) row.emplace_back(i - stride, -1);
    if (i / stride % 100 < 99) row.emplace_back(i + stride, -1);
  }
  std::ranges::sort(row);
  return row;
}

/// Sixteen different columns.
inline SparseRow random_row(std::uint64_t i) {
  SparseRow row;
  for (std::uint64_t k = 0; row.size() < 16; ++k) {
    const std::uint64_t column = scrambled(i << 16 | k) % sparse_order;
    if (std::ranges::count(row, column, &SparseRow::value_type::first) == 0)
      row.emplace_back(column, static_cast<double>(1 + k % 3));
  }
  std::ranges::sort(row);
  return row;
}

inline double product_with(const SparseRow& row) {
  double sum = 0;
  for (const auto& [column, value] : row) sum += value * x_at(column);
  return sum;
}

struct SparseLoad {
  const char* name;
  SparseRow (*row)(std::uint64_t);
  int products;
};

inline constexpr SparseLoad sparse_loads[] = {{"spmv_laplacian", laplacian_row, 30},
                                              {"spmv_random", random_row, 10}};

}  // namespace bench
