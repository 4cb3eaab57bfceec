#include "lib/containers/sparse/tiles.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <lamellar/detail/containers/workers.hpp>

#include "lib/containers/sparse/entries.hpp"

namespace lamellar::detail {

bool has_scattered_columns(const SparseBand& band) {
  constexpr std::size_t lines = std::size_t{8} << 10;
  constexpr std::size_t tried = 16 * lines;
  const std::size_t middle = band.entries() / 2;
  if (middle < tried) return false;
  std::vector<std::uint64_t> cache(lines);
  std::size_t misses = 0;
  for (std::size_t entry = middle; entry < middle + tried; ++entry) {
    const std::uint64_t line = band.index_in(band.columns, entry) / 8;
    misses += std::exchange(cache[line % lines], line) != line ? 1 : 0;
  }
  return misses > tried / 4;
}

std::size_t entries_for_tiles(const SparseBand& band, std::size_t workers) {
  const std::size_t in_most_rows =
      band.entries() / (band.stored_rows() / SparseTiles::most_rows + 1);
  const std::size_t each = std::min(in_most_rows, band.entries() / (4 * workers - 3));
  return band.is_scattered && !band.is_wide && each >= band.local_columns() / 4 ? each : 0;
}

SparseTiles make_tiles(const TeamState& team, const SparseBand& band, const ProductPlan& plan,
                       std::size_t value_size) {
  SparseTiles tiles;
  for (const auto* tasks : {&plan.interior, &plan.boundary}) {
    for (const Slice rows : *tasks) tiles.first_rows.push_back(rows.begin);
  }
  std::ranges::sort(tiles.first_rows);
  const std::size_t tasks = tiles.first_rows.size();
  tiles.per_task = band.local_columns() / SparseTiles::width + 1;
  tiles.ends.resize(tasks * tiles.per_task);
  tiles.places = Pages(band.entries(), sizeof(SparseTiles::Place));
  tiles.values = Pages(band.entries(), value_size);
  const std::span offsets = band.offsets.as<std::uint32_t>();
  const std::span columns = band.columns.as<std::uint32_t>();
  on_workers(team, tasks, [&](std::size_t task) {
    const Slice rows{tiles.first_rows[task],
                     task + 1 < tasks ? tiles.first_rows[task + 1] : band.stored_rows()};
    const std::span next = std::span(tiles.ends).subspan(task * tiles.per_task, tiles.per_task);
    for (std::size_t entry = offsets[rows.begin]; entry < offsets[rows.end]; ++entry)
      ++next[columns[entry] / SparseTiles::width];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), offsets[rows.begin]);
    for (std::size_t row = rows.begin; row < rows.end; ++row) {
      for (std::size_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
        const std::size_t to = next[columns[entry] / SparseTiles::width]++;
        tiles.places.as<SparseTiles::Place>()[to] = {
            static_cast<std::uint16_t>(row - rows.begin),
            static_cast<std::uint16_t>(columns[entry] % SparseTiles::width)};
        copy_element(&tiles.values.as<>()[to * value_size], &band.values.as<>()[entry * value_size],
                     value_size);
      }
    }
  });
  return tiles;
}

}  // namespace lamellar::detail
