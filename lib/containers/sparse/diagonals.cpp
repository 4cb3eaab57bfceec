#include "lib/containers/sparse/diagonals.hpp"

#include <algorithm>
#include <span>

namespace lamellar::detail {

DiagonalRuns find_diagonal_runs(const SparseBand& band) {
  constexpr std::size_t least_mean_rows = 8;
  if (band.is_wide || band.is_scattered) return {};
  DiagonalRuns runs;
  std::span<const std::uint32_t> above;
  for (std::size_t row = 0; row < band.stored_rows(); ++row) {
    const Slice entries = band.entries_of_stored(row);
    const std::span columns =
        band.columns.as<std::uint32_t>().subspan(entries.begin, entries.size());
    const auto is_next = [](std::uint32_t first, std::uint32_t next) { return first + 1 == next; };
    if (row == 0 || !std::ranges::equal(above, columns, is_next)) {
      if (runs.starts.size() >= band.stored_rows() / least_mean_rows ||
          runs.columns.size() + columns.size() > band.entries() / least_mean_rows)
        return {};
      runs.starts.push_back({row, runs.columns.size()});
      runs.columns.insert(runs.columns.end(), columns.begin(), columns.end());
    }
    above = columns;
  }
  if (!runs.starts.empty()) runs.starts.push_back({band.stored_rows(), runs.columns.size()});
  return runs;
}

}  // namespace lamellar::detail
