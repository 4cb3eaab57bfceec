#include "lib/containers/sparse/assembly.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/containers/ordering.hpp>
#include <lamellar/detail/containers/workers.hpp>
#include <lamellar/detail/objects/creation.hpp>
#include <lamellar/team.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/containers/sparse/diagonals.hpp"
#include "lib/containers/sparse/entries.hpp"
#include "lib/containers/sparse/tiles.hpp"
#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {
namespace {

/// The entries and rows of one task.
constexpr std::size_t task_weight = std::size_t{32} << 10;

std::vector<std::uint64_t> find_ghosts(const SparseEntries& entries, Slice own_columns) {
  const Pages memory(entries.size(), sizeof(std::uint64_t));
  std::span remote = memory.as<std::uint64_t>();
  std::size_t count = 0;
  for (std::size_t entry = 0; entry < entries.size(); ++entry) {
    remote[count] = entries.col(entry);
    count += entries.col(entry) - own_columns.begin >= own_columns.size() ? 1 : 0;
  }
  remote = remote.first(count);
  if (count > 1) {
    sort_numbers(std::as_writable_bytes(remote), sizeof(std::uint64_t),
                 NumberKind::unsigned_integer, nullptr);
  }
  return {remote.begin(), std::ranges::unique(remote).begin()};
}

/// Finds a ghost's place in a step or two, where a search of all would miss the cache at each.
class GhostFinder {
 public:
  explicit GhostFinder(std::span<const std::uint64_t> ghosts)
      : ghosts_(ghosts),
        shift_(std::bit_width(ghosts.empty() ? 0 : ghosts.back() / (ghosts.size() / 4 + 2))),
        starts_(ghosts.empty() ? 0 : (ghosts.back() >> shift_) + 2) {
    for (const std::uint64_t ghost : ghosts) ++starts_[(ghost >> shift_) + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  }

  [[nodiscard]] std::size_t place_of(std::uint64_t ghost) const {
    const std::size_t first = starts_[ghost >> shift_];
    const std::span near = ghosts_.subspan(first, starts_[(ghost >> shift_) + 1] - first);
    constexpr std::size_t few = 32;
    const auto before =
        near.size() <= few
            ? std::ranges::count_if(near, [ghost](std::uint64_t other) { return other < ghost; })
            : std::ranges::lower_bound(near, ghost) - near.begin();
    return first + static_cast<std::size_t>(before);
  }

 private:
  std::span<const std::uint64_t> ghosts_;
  std::uint64_t shift_;
  std::vector<std::size_t> starts_;
};

template <class Index>
void index_band(const TeamState& team, const SparseEntries& entries, SparseBand& band) {
  band.offsets = Pages(band.stored_rows() + 1, sizeof(Index));
  const std::span offsets = band.offsets.as<Index>();
  for (std::size_t stored = 0, entry = 0; stored < band.stored_rows(); ++stored) {
    const std::uint64_t row =
        band.rows.begin + (band.skips_empty_rows ? band.filled_rows[stored] : stored);
    while (entry < entries.size() && entries.row(entry) == row) ++entry;
    offsets[stored + 1] = static_cast<Index>(entry);
  }
  band.columns = Pages(entries.size() + SparseBand::look_ahead, sizeof(Index));
  const GhostFinder ghosts(band.ghosts);
  const auto local_index = [&](std::uint64_t col) -> std::uint64_t {
    const Slice own = band.own_columns;
    if (col - own.begin < own.size()) return band.ghosts_before + (col - own.begin);
    return ghosts.place_of(col) + (col < own.begin ? 0 : own.size());
  };
  on_workers(team, entries.size() / task_weight + 1, [&](std::size_t task) {
    const std::size_t end = std::min(entries.size(), (task + 1) * task_weight);
    for (std::size_t entry = task * task_weight; entry < end; ++entry)
      band.columns.as<Index>()[entry] = static_cast<Index>(local_index(entries.col(entry)));
  });
}

SparseBand compress(const TeamState& team, SparseEntries entries, Slice rows, Slice own_columns) {
  SparseBand band;
  band.rows = rows;
  band.own_columns = own_columns;
  band.ghosts = find_ghosts(entries, own_columns);
  band.ghosts_before = static_cast<std::size_t>(
      std::ranges::lower_bound(band.ghosts, own_columns.begin) - band.ghosts.begin());
  band.skips_empty_rows = rows.size() / 4 > entries.size();
  for (std::size_t entry = 0; band.skips_empty_rows && entry < entries.size(); ++entry) {
    if (entry == 0 || entries.row(entry) != entries.row(entry - 1))
      band.filled_rows.push_back(entries.row(entry) - rows.begin);
  }
  band.is_wide = (entries.size() | band.local_columns()) >> 32 != 0;
  (band.is_wide ? index_band<std::uint64_t> : index_band<std::uint32_t>)(team, entries, band);
  band.is_scattered = has_scattered_columns(band);
  band.diagonals = find_diagonal_runs(band);
  band.values = entries.take_values();
  return band;
}

/// Sorts the rows into tasks, a few at a time so that the tasks stay long.
void plan_tasks(const SparseBand& band, std::size_t tiled_entries, ProductPlan& plan) {
  const bool is_tiled = tiled_entries != 0;
  const std::size_t most_rows = is_tiled ? SparseTiles::most_rows : 64;
  const std::size_t most_weight = is_tiled ? tiled_entries : task_weight;
  const auto weight = [&](Slice rows) {
    return band.index_in(band.offsets, rows.end) - band.index_in(band.offsets, rows.begin) +
           (is_tiled ? 0 : rows.size());
  };
  const auto is_ghost = [&](std::size_t entry) {
    return band.index_in(band.columns, entry) - band.ghosts_before >= band.own_columns.size();
  };
  for (Slice rows; rows.end < band.stored_rows();) {
    bool has_ghost = false;
    for (rows.begin = rows.end;
         rows.end < band.stored_rows() && rows.size() < most_rows && weight(rows) < most_weight;
         ++rows.end) {
      const Slice entries = band.entries_of_stored(rows.end);
      has_ghost |= entries.size() != 0 && (is_ghost(entries.begin) || is_ghost(entries.end - 1));
    }
    std::vector<Slice>& tasks = has_ghost ? plan.boundary : plan.interior;
    if (!is_tiled && !tasks.empty() && tasks.back().end == rows.begin &&
        weight(tasks.back()) < task_weight) {
      tasks.back().end = rows.end;
    } else {
      tasks.push_back(rows);
    }
  }
}

/// In blocks, of which there are no more than entries.
void plan_copies(const SparseBand& band, bool has_tiles, ProductPlan& plan) {
  const std::uint64_t own = band.own_columns.size();
  const std::uint64_t entries = band.entries();
  const auto shift = std::max<std::uint64_t>(9, std::bit_width(own / (entries + 2)));
  std::vector<bool> is_used((own >> shift) + 1);
  for (const Slice rows : plan.boundary) {
    const std::size_t end = band.index_in(band.offsets, rows.end);
    for (std::size_t entry = band.index_in(band.offsets, rows.begin); entry < end; ++entry) {
      const std::uint64_t local = band.index_in(band.columns, entry);
      if (local - band.ghosts_before < own &&
          !(has_tiles && band.is_own_tile(local - local % SparseTiles::width)))
        is_used[(local - band.ghosts_before) >> shift] = true;
    }
  }
  for (std::uint64_t block = 0; block < is_used.size(); ++block) {
    if (!is_used[block]) continue;
    const std::uint64_t begin = block << shift;
    const std::uint64_t end = begin + std::min(own - begin, std::uint64_t{1} << shift);
    if (!plan.copied.empty() && plan.copied.back().end == begin &&
        plan.copied.back().size() < task_weight) {
      plan.copied.back().end = end;
    } else {
      plan.copied.push_back({begin, end});
    }
  }
}

/// Collective. Tells each member which of its elements this one needs.
void plan_sends(TeamState& team, const SparseBand& band, FunctionRef<Slice(Pe)> columns_of,
                ProductPlan& plan) {
  std::vector<std::size_t> counts;
  for (auto ghost = band.ghosts.begin(); counts.size() < team.size;) {
    const auto end = std::lower_bound(ghost, band.ghosts.end(), columns_of(counts.size()).end);
    counts.push_back(static_cast<std::size_t>(end - std::exchange(ghost, end)));
  }
  auto [columns, asked] = Team(team).async_all_to_allv(band.ghosts, counts).get();
  plan.sent_columns = std::move(columns);
  for (Pe rank = 0; rank < team.size; ++rank) {
    if (asked[rank] != 0) plan.sends.push_back({rank, asked[rank]});
  }
}

}  // namespace

void assemble(SparsePart& part, Call call, FunctionRef<void(VisitEntry)> give_entries,
              CombineValues combine) {
  TeamState& team = part.team_state();
  const SparseShape& shape = part.shape;
  SparseEntries entries(shape);
  run_on_all(team, {.call = call}, [&] {
    give_entries([&](std::uint64_t row, std::uint64_t col, const void* value) {
      entries.add(row, col, value);
    });
  });
  std::vector<std::uint64_t> starts = entries.distribute(team, call, combine);
  const auto rows_of = [&](Pe rank) { return Slice{starts[rank], starts[rank + 1]}; };
  const auto columns_of = [&](Pe rank) {
    return shape.rows == shape.cols ? rows_of(rank) : Slice::share(shape.cols, team.size, rank);
  };
  SparseBand band;
  ProductPlan plan;
  const std::uint64_t nonzeros = on_all(team, {.call = call}, [&] {
    band = compress(team, std::move(entries), rows_of(team.my_rank), columns_of(team.my_rank));
    const std::size_t tiled_entries =
        entries_for_tiles(band, team.attribute<Messenger>().executor().options().workers);
    plan_tasks(band, tiled_entries, plan);
    plan_copies(band, tiled_entries != 0, plan);
    if (tiled_entries != 0) band.tiles = make_tiles(team, band, plan, shape.value.size);
    return band.entries();
  });
  plan_sends(team, band, columns_of, plan);
  part.nonzeros = nonzeros;
  part.row_starts = std::move(starts);
  part.band = std::move(band);
  part.plan = std::move(plan);
  part.buffer.elements = {};
  part.buffer.element_size = 0;
  // A member that goes on may send the handle to one that would still be here.
  run_on_all(team, {.call = call}, [] {});
}

Handle make_sparse(TeamState& team, Call call, SparseShape shape,
                   FunctionRef<void(VisitEntry)> give_entries, CombineValues combine) {
  const auto type =
      static_cast<std::uint16_t>(static_cast<int>(shape.value.kind) << 8 | shape.value.size);
  Handle matrix = create_object(team, {.type = type, .call = call},
                                [&] { return std::make_unique<SparsePart>(shape); });
  require_same(team, call, {{"rows", shape.rows}, {"columns", shape.cols}});
  assemble(part_of<SparsePart>(matrix), call, give_entries, combine);
  return matrix;
}

void for_each_entry(const SparsePart& part, VisitEntry visit) {
  const SparseBand& band = part.band;
  for (std::size_t stored = 0; stored < band.stored_rows(); ++stored) {
    const std::uint64_t row =
        band.rows.begin + (band.skips_empty_rows ? band.filled_rows[stored] : stored);
    const Slice entries = band.entries_of_stored(stored);
    for (std::size_t entry = entries.begin; entry < entries.end; ++entry)
      visit(row, band.column_of(entry), &band.values.as<>()[entry * part.shape.value.size]);
  }
}

Handle transpose_sparse(const SparsePart& part) {
  const auto give_mirrored = [&](VisitEntry add) {
    for_each_entry(part,
                   [&](std::uint64_t i, std::uint64_t j, const void* value) { add(j, i, value); });
  };
  return make_sparse(part.team_state(), Call::transposed,
                     {part.shape.cols, part.shape.rows, part.shape.value}, give_mirrored,
                     keep_first_value);
}

Pe owner_of_row(const SparsePart& part, std::uint64_t row) {
  if (row >= part.shape.rows) {
    throw Error(
        fmt::format("row {} is out of range: the matrix has {} rows", row, part.shape.rows));
  }
  return static_cast<Pe>(std::ranges::upper_bound(part.row_starts, row) - part.row_starts.begin() -
                         1);
}

void throw_bad_band_row(std::uint64_t row, std::uint64_t rows) {
  throw Error(
      fmt::format("row {} is out of range: this PE's band has {} rows, counted from 0", row, rows));
}

}  // namespace lamellar::detail
