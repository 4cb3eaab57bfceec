#include "lib/containers/sparse/tiles.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/workers.hpp>

#include "lib/containers/sparse/entries.hpp"

namespace lamellar::detail {
namespace {

/// A tile in the order of its rows is fastest if it uses each line of y a few times. With fewer
/// entries, x at least should be read in order; and those of one row must each wait for the last.
bool suits_row_order(std::span<const SparseTiles::Place> places, std::size_t rows) {
  constexpr std::size_t rows_per_line = 8;
  if (places.size() <= rows / rows_per_line) return false;
  std::size_t repeats = 0;
  for (std::size_t i = 1; i < places.size(); ++i)
    repeats += places[i].row == places[i - 1].row ? 1 : 0;
  return repeats < places.size() / 3;
}

/// Puts those of a task's tiles that are better so in the order of their columns.
void sort_tiles(const SparseTiles& tiles, std::size_t first, std::span<const std::uint32_t> ends,
                std::size_t rows, std::size_t value_size) {
  std::vector<SparseTiles::Place> old_places;
  std::vector<std::byte> old_values;
  for (const std::size_t end : ends) {
    const std::size_t begin = std::exchange(first, end);
    const std::span places = tiles.places.as<SparseTiles::Place>().subspan(begin, end - begin);
    if (places.size() < 2 || suits_row_order(places, rows)) continue;
    const std::span values =
        tiles.values.as<>().subspan(begin * value_size, places.size() * value_size);
    old_places.assign(places.begin(), places.end());
    old_values.assign(values.begin(), values.end());
    std::array<std::uint32_t, SparseTiles::width> next{};
    for (const SparseTiles::Place place : places) ++next[place.column];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), std::uint32_t{0});
    for (std::size_t from = 0; from < places.size(); ++from) {
      const std::size_t to = next[old_places[from].column]++;
      places[to] = old_places[from];
      copy_element(&values[to * value_size], &old_values[from * value_size], value_size);
    }
  }
}

}  // namespace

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
  // Their part of y then stays in a core's own cache.
  constexpr std::size_t best_rows = std::size_t{24} << 10;
  const auto in_rows = [&](std::size_t rows) {
    return band.entries() / (band.stored_rows() / rows + 1);
  };
  const std::size_t least = band.local_columns() / 4;
  const std::size_t most =
      std::min(in_rows(SparseTiles::most_rows), band.entries() / (4 * workers - 3));
  if (!band.is_scattered || band.is_wide || most < least) return 0;
  return std::clamp(in_rows(best_rows), least, most);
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
    sort_tiles(tiles, offsets[rows.begin], next, rows.size(), value_size);
  });
  return tiles;
}

}  // namespace lamellar::detail
