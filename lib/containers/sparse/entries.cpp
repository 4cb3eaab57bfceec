#include "lib/containers/sparse/entries.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/detail/collectives/on_all.hpp>
#include <lamellar/detail/containers/workers.hpp>

#include "lib/containers/array/runs.hpp"

namespace lamellar::detail {

void SparseEntries::set_place(std::size_t entry, std::uint64_t row, std::uint64_t col) noexcept {
  if (is_wide_) {
    places_.as<std::array<std::uint64_t, 2>>()[entry] = {row, col};
  } else {
    places_.as<std::array<std::uint32_t, 2>>()[entry] = {static_cast<std::uint32_t>(row),
                                                         static_cast<std::uint32_t>(col)};
  }
}

void SparseEntries::add(std::uint64_t row, std::uint64_t col, const void* value) {
  if (row >= shape_.rows || col >= shape_.cols) {
    throw Error(fmt::format("the entry ({}, {}) is out of range: the matrix is {} by {}", row, col,
                            shape_.rows, shape_.cols));
  }
  if (size_ == capacity_) {
    const std::size_t capacity = std::max<std::size_t>(1024, capacity_ + capacity_ / 2);
    places_.grow(capacity * place_size());
    values_.grow(capacity * shape_.value.size);
    capacity_ = capacity;
  }
  set_place(size_, row, col);
  copy_element(this->value(size_++), value, shape_.value.size);
}

bool SparseEntries::is_sorted(Slice run) const noexcept {
  for (std::size_t entry = run.begin + 1; entry < run.end; ++entry) {
    if (is_before(entry, entry - 1)) return false;
  }
  return true;
}

// It is stable: a counting sort into buckets of a few rows, and then a sort of each.
void SparseEntries::sort(const TeamState& team) {
  if (is_sorted({0, size_})) return;
  std::uint64_t least = row(0);
  std::uint64_t most = least;
  for (std::size_t entry = 0; entry < size_; ++entry) {
    least = std::min(least, row(entry));
    most = std::max(most, row(entry));
  }
  const auto shift = std::bit_width((most - least) / (size_ / 8 + 2));
  const auto bucket_of = [&](std::size_t entry) { return (row(entry) - least) >> shift; };
  std::vector<std::size_t> edges(((most - least) >> shift) + 2);
  for (std::size_t entry = 0; entry < size_; ++entry) ++edges[bucket_of(entry) + 1];
  std::partial_sum(edges.begin(), edges.end(), edges.begin());
  for (const auto& [array, size] : {std::pair<Pages*, std::size_t>(&values_, shape_.value.size),
                                    std::pair(&places_, place_size())}) {
    Pages moved(size_, size);
    std::byte* const to = moved.as<>().data();
    const std::byte* const from = array->as<>().data();
    std::vector<std::size_t> next = edges;
    for (std::size_t entry = 0; entry < size_; ++entry)
      copy_element(to + next[bucket_of(entry)]++ * size, from + entry * size, size);
    *array = std::move(moved);
  }
  constexpr std::size_t per_task = 4096;
  const std::size_t buckets = edges.size() - 1;
  on_workers(team, (buckets + per_task - 1) / per_task, [&](std::size_t task) {
    sort_buckets(std::span(edges).subspan(task * per_task,
                                          std::min(per_task, buckets - task * per_task) + 1));
  });
}

void SparseEntries::sort_buckets(std::span<const std::size_t> edges) {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::size_t>> order;
  std::vector<std::byte> values;
  const std::size_t size = shape_.value.size;
  for (std::size_t bucket = 0; bucket + 1 < edges.size(); ++bucket) {
    const Slice run{edges[bucket], edges[bucket + 1]};
    if (is_sorted(run)) continue;
    order.clear();
    order.reserve(run.size());
    for (std::size_t entry = run.begin; entry < run.end; ++entry)
      order.emplace_back(row(entry), col(entry), entry - run.begin);
    std::ranges::sort(order);
    values.assign(value(run.begin), value(run.end));
    for (std::size_t entry = run.begin; const auto& [row, col, origin] : order) {
      set_place(entry, row, col);
      copy_element(value(entry++), &values[origin * size], size);
    }
  }
}

void SparseEntries::combine_repeats(CombineValues combine) {
  const NoRuntimeCalls scope("the function that combines a matrix's entries");
  std::size_t kept = std::min<std::size_t>(size_, 1);
  for (std::size_t entry = 1; entry < size_; ++entry) {
    if (!is_before(kept - 1, entry)) {
      combine(value(kept - 1), value(entry));
    } else if (kept++ != entry) {
      set_place(kept - 1, row(entry), col(entry));
      copy_element(value(kept - 1), value(entry), shape_.value.size);
    }
  }
  size_ = kept;
}

std::size_t SparseEntries::count_before(std::uint64_t first_row) const {
  return first_where_not({0, size_}, [&](std::size_t entry) { return row(entry) < first_row; });
}

// One binary search for each edge, all in step. An edge goes to the row's start that is nearest to
// an equal share of the weight. All rows together weigh a sixteenth of the entries, so that no PE
// gets most of a vector for a long run of empty ones.
SparseEntries::Bands SparseEntries::find_bands(TeamState& team, Call call) const {
  const std::uint64_t total = all_reduce_now(team, std::uint64_t{size_}, op::sum, call);
  Bands low{std::vector<std::uint64_t>(team.size + 1), std::vector<std::uint64_t>(team.size + 1)};
  Bands high{std::vector(team.size + 1, shape_.rows), std::vector(team.size + 1, total)};
  const auto fraction = [](std::uint64_t part, std::uint64_t whole) {
    return static_cast<double>(part) / static_cast<double>(std::max<std::uint64_t>(whole, 1));
  };
  const auto past_share = [&](Pe edge, std::uint64_t start, std::uint64_t before) {
    const double share = fraction(edge, team.size);
    return fraction(start, shape_.rows) - share +
           (total != 0 ? 16 * (fraction(before, total) - share) : 0);
  };
  const auto middle = [&](Pe edge) { return std::midpoint(low.starts[edge], high.starts[edge]); };
  for (auto rounds = std::bit_width(shape_.rows); rounds != 0 && team.size > 1; --rounds) {
    std::vector<std::uint64_t> before(team.size);
    for (Pe edge = 1; edge < team.size; ++edge) before[edge] = count_before(middle(edge));
    before = all_reduce_now(team, std::move(before), op::sum, call);
    for (Pe edge = 1; edge < team.size; ++edge) {
      Bands& side = past_share(edge, middle(edge), before[edge]) < 0 ? low : high;
      side.starts[edge] = middle(edge);
      side.before[edge] = before[edge];
    }
  }
  for (Pe edge = 0; edge < team.size; ++edge) {
    if (edge != 0 && -past_share(edge, low.starts[edge], low.before[edge]) >=
                         past_share(edge, high.starts[edge], high.before[edge]))
      continue;
    high.starts[edge] = low.starts[edge];
    high.before[edge] = low.before[edge];
  }
  return high;
}

void SparseEntries::move_to(TeamState& team, Call call, const Bands& bands) {
  const std::size_t count = bands.before[team.my_rank + 1] - bands.before[team.my_rank];
  std::vector<std::size_t> cuts;
  for (const std::uint64_t start : bands.starts) cuts.push_back(count_before(start));
  for (const auto& [array, size] : {std::pair<Pages*, std::size_t>(&values_, shape_.value.size),
                                    std::pair(&places_, place_size())}) {
    Pages received;
    run_on_all(team, {.call = call},
               [&received, count, each = size] { received = Pages(count, each); });
    Edges edges = cuts;
    for (std::size_t& edge : edges) edge *= size;
    exchange_runs(team, array->as<>(), edges, received.as<>());
    *array = std::move(received);
  }
  size_ = capacity_ = count;
}

// Repeats are combined before they travel, so that a place which all members name is no burden on
// one. Those between members show only afterwards, and the bands are then cut again.
std::vector<std::uint64_t> SparseEntries::distribute(TeamState& team, Call call,
                                                     CombineValues combine) {
  const auto put_in_order = [&] {
    sort(team);
    combine_repeats(combine);
    return size_;
  };
  const std::uint64_t given = on_all(team, {.call = call}, put_in_order);
  Bands bands = find_bands(team, call);
  move_to(team, call, bands);
  if (on_all(team, {.call = call}, put_in_order) != given) {
    bands = find_bands(team, call);
    move_to(team, call, bands);
  }
  return std::move(bands.starts);
}

}  // namespace lamellar::detail
