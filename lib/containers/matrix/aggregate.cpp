// Reduces a matrix's rows, columns or all of it: tiles pairwise on each worker, then the workers'
// pieces, then the members' bands. The order follows from the shape and the number of PEs alone.
#include <functional>
#include <vector>

#include <fmt/format.h>

#include <lamellar/detail/containers/matrix_part.hpp>
#include <lamellar/error.hpp>
#include <lamellar/team.hpp>

#include "lib/collectives/barrier.hpp"
#include "lib/collectives/hierarchy.hpp"
#include "lib/containers/fan_out.hpp"
#include "lib/containers/matrix/reducers.hpp"

namespace lamellar::detail {
namespace {

template <class Reducer>
using Partials = std::vector<typename Reducer::Partial>;

/// The most steps that are added one after another.
constexpr std::size_t tile_steps = 128;

/// A contiguous line is folded into this many, side by side.
constexpr std::size_t folds = 32;

/// `lock` is null unless block calls may run meanwhile.
template <class Reducer, class T>
void reduce_pairwise(const Tile<T>& tile, typename Reducer::Partial* out, SpinLock* lock) {
  if (tile.length <= tile_steps) {
    NoSuspendScope scope;
    if (lock != nullptr) scope.hold(*lock);
    return Reducer::of_tile(tile, out);
  }
  Partials<Reducer> second(tile.lines);
  reduce_pairwise<Reducer>(tile.steps(0, tile.length / 2), out, lock);
  reduce_pairwise<Reducer>(tile.steps(tile.length / 2, tile.length), second.data(), lock);
  for (std::size_t line = 0; line < tile.lines; ++line)
    out[line] = Reducer::merge(out[line], second[line]);
}

template <class T>
bool is_folded(const Tile<T>& tile) {
  return tile.step_stride == 1 && tile.length >= 8 * folds;
}

template <class Reducer, class T>
void reduce_tile(const Tile<T>& tile, typename Reducer::Partial* out, SpinLock* lock) {
  if (!is_folded(tile)) return reduce_pairwise<Reducer>(tile, out, lock);
  const std::size_t steps = tile.length / folds;
  for (std::size_t line = 0; line < tile.lines; ++line) {
    const Tile<T> whole{
        tile.data + line * tile.line_stride, 1, tile.length, 0, 1, tile.first_index};
    std::array<typename Reducer::Partial, folds> parts;
    reduce_pairwise<Reducer>(
        Tile<T>{whole.data, folds, steps, 1, folds, whole.first_index, 1, folds}, parts.data(),
        lock);
    out[line] = Reducer::none;
    if (tile.length % folds != 0)
      reduce_pairwise<Reducer>(whole.steps(steps * folds, tile.length), &out[line], lock);
    for (const auto& part : parts) out[line] = Reducer::merge(out[line], part);
  }
}

/// One Partial for each of the band's lines.
template <class Reducer, class T>
Partials<Reducer> reduce_band_of(const MatrixPart& part, Lines lines, SpinLock* lock) {
  const Block band = part.band;
  const auto* const data = reinterpret_cast<const T*>(part.data);
  const Tile<T> all = lines == Lines::all ? Tile<T>{data, 1, band.size(), 0, 1, 0}
                      : lines == Lines::rows
                          ? Tile<T>{data, band.rows, band.cols, band.cols, 1, band.col}
                          : Tile<T>{data, band.cols, band.rows, 1, band.cols, band.row};
  if (all.lines == 0 || all.length == 0) return Partials<Reducer>(all.lines, Reducer::none);

  // Each task takes a strip of lines, and if those are few only a piece of their length.
  constexpr std::size_t least_elements = std::size_t{1} << 14;
  constexpr std::size_t enough_tasks = 256;
  const std::size_t width =
      std::min(all.lines, lines == Lines::cols
                              ? Tile<T>::most_lines
                              : std::clamp<std::size_t>(least_elements / all.length, 1, 64));
  const std::size_t strips = (all.lines + width - 1) / width;
  const std::size_t pieces =
      std::max<std::size_t>(std::min({enough_tasks / strips, all.length * width / least_elements,
                                      all.length / tile_steps}),
                            1);
  Partials<Reducer> partials(pieces * all.lines);
  const auto run = [&](std::size_t task) {
    const std::size_t piece = task / strips;
    const std::size_t first = task % strips * width;
    const Slice steps = Slice::share(all.length, pieces, piece);
    Tile<T> tile = all.steps(steps.begin, steps.end);
    tile.data += first * all.line_stride;
    tile.lines = std::min(width, all.lines - first);
    reduce_tile<Reducer>(tile, &partials[piece * all.lines + first], lock);
  };
  // Under the lock, more workers would only take turns.
  if (lock == nullptr) on_workers(part.team_state(), strips * pieces, run);
  for (std::size_t task = 0; lock != nullptr && task < strips * pieces; ++task) run(task);
  for (std::size_t apart = all.lines; apart < partials.size(); apart *= 2) {
    for (std::size_t first = 0; first + apart < partials.size(); first += 2 * apart) {
      for (std::size_t at = first; at < first + all.lines; ++at)
        partials[at] = Reducer::merge(partials[at], partials[at + apart]);
    }
  }
  partials.resize(all.lines);
  return partials;
}

template <class Reducer>
Partials<Reducer> reduce_band(const MatrixPart& part, Lines lines, SpinLock* lock) {
  return part.shape.element_size == sizeof(float)
             ? reduce_band_of<Reducer, float>(part, lines, lock)
             : reduce_band_of<Reducer, double>(part, lines, lock);
}

/// Whether each line has a part in every band.
bool crosses_bands(const MatrixPart& part, Lines lines) {
  return lines == Lines::all || (lines == Lines::rows) != (part.shape.partition == Partition::rows);
}

template <class Partial, class Result>
auto results_of(const std::vector<Partial>& partials, const Result& result) {
  std::vector<std::decay_t<std::invoke_result_t<Result, const Partial&>>> results(partials.size());
  std::ranges::transform(partials, results.begin(),
                         [&](const Partial& all) { return std::invoke(result, all); });
  return results;
}

/// Collective. Gives this member's share of the lines, each as `result` gives it from its Partial.
struct ReduceTogether {
  template <class Reducer, class Result>
  auto operator()(Reducer /*reducer*/, Result result) const {
    using Partial = typename Reducer::Partial;
    Partials<Reducer> partials = reduce_band<Reducer>(part, lines, nullptr);
    const Team team(part.team_state());
    const auto merge = [](Partial one, Partial other) { return Reducer::merge(one, other); };
    if (lines == Lines::all) {
      partials = team.async_all_reduce(std::move(partials), merge).get();
    } else if (crosses_bands(part, lines)) {
      partials = team.async_reduce_scatter(partials, merge).get();
    }
    return results_of(partials, result);
  }

  const MatrixPart& part;
  Lines lines;
};

/// Runs on the first member of a node of the tree that the collective follows, and so keeps its
/// bits. It does not wait, as its thread may go back to the program.
template <class Reducer>
struct ReduceNode : RuntimeHandler {
  Future<Partials<Reducer>> operator()(const Handle& matrix, Lines lines, Slice node) const {
    auto& part = part_of<MatrixPart>(matrix);
    const Team team(part.team_state());
    std::vector<Future<Partials<Reducer>>> upper_halves;
    while (node.size() > 1) {
      const Pe middle = CombiningTree(team.num_pes()).middle(node);
      upper_halves.push_back(
          team.exec_am_pe(middle, *this, matrix, lines, Slice{middle, node.end}));
      node.end = middle;
    }
    std::ranges::reverse(upper_halves);
    const auto join =
        [own = reduce_band<Reducer>(part, lines, &part.lock),
         merges = crosses_bands(part, lines)](const std::vector<Partials<Reducer>>& others) {
          Partials<Reducer> all = own;
          for (const Partials<Reducer>& next : others) {
            if (merges) {
              std::ranges::transform(all, next, all.begin(), Reducer::merge);
            } else {
              all.insert(all.end(), next.begin(), next.end());
            }
          }
          return all;
        };
    return transform(when_all(std::move(upper_halves)), join);
  }
};

/// The same for one caller, who gets a future of all the lines.
struct ReduceOneSided {
  template <class Reducer, class Result>
  auto operator()(Reducer /*reducer*/, Result result) const {
    const Team team(part.team_state());
    return transform(
        team.exec_am_pe(0, ReduceNode<Reducer>{}, hold(&part), lines, Slice{0, team.num_pes()}),
        [result](const Partials<Reducer>& partials) { return results_of(partials, result); });
  }

  MatrixPart& part;
  Lines lines;
};

/// The number of elements in a line.
std::size_t line_length(const MatrixShape& shape, Lines lines, bool needs_an_element) {
  const std::size_t length = lines == Lines::all    ? shape.rows * shape.cols
                             : lines == Lines::rows ? shape.cols
                                                    : shape.rows;
  if (needs_an_element && length == 0) {
    throw Error(fmt::format("{}a matrix of {} by {} has no least or greatest element",
                            lines == Lines::all    ? ""
                            : lines == Lines::rows ? "a row of "
                                                   : "a column of ",
                            shape.rows, shape.cols));
  }
  return length;
}

auto aggregate_by(const auto& reduce, Aggregate kind) {
  const auto count = static_cast<double>(line_length(
      reduce.part.shape, reduce.lines, kind == Aggregate::min || kind == Aggregate::max));
  switch (kind) {
    case Aggregate::sum:
    case Aggregate::mean:
      return reduce(Total{},
                    [=](double sum) { return kind == Aggregate::sum ? sum : sum / count; });
    case Aggregate::sum_sq:
      return reduce(Squares{}, std::identity());
    case Aggregate::prod:
      return reduce(Product{}, std::identity());
    case Aggregate::min:
      return reduce(Best<-1>{}, std::identity());
    case Aggregate::max:
      return reduce(Best<1>{}, std::identity());
    case Aggregate::var:
    case Aggregate::stddev:
      return reduce(Moments{}, [=](const Moments::Partial& all) {
        const double variance =
            count < 2 ? std::numeric_limits<double>::quiet_NaN() : all.squares / (count - 1);
        return kind == Aggregate::var ? variance : std::sqrt(variance);
      });
  }
  throw Error("there is no such Aggregate");
}

auto extremes_by(const auto& reduce, Extreme kind) {
  line_length(reduce.part.shape, reduce.lines, true);
  return kind == Extreme::max ? reduce(BestIndex<1>{}, &BestIndex<1>::Partial::index)
                              : reduce(BestIndex<-1>{}, &BestIndex<-1>::Partial::index);
}

/// Collective. Waits for the other members' writes.
void begin_aggregate(const MatrixPart& part, Lines lines, Call call, int kind) {
  barrier(part.team_state(),
          {.type = static_cast<std::uint16_t>(4 * kind + static_cast<int>(lines)), .call = call});
}

}  // namespace

std::vector<double> aggregate_matrix(MatrixPart& part, Lines lines, Aggregate kind) {
  begin_aggregate(part, lines, Call::aggregate, static_cast<int>(kind));
  return aggregate_by(ReduceTogether{part, lines}, kind);
}

std::vector<std::size_t> find_extremes(MatrixPart& part, Lines lines, Extreme kind) {
  begin_aggregate(part, lines, Call::index_aggregate, static_cast<int>(kind));
  return extremes_by(ReduceTogether{part, lines}, kind);
}

Future<std::vector<double>> get_aggregates(MatrixPart& part, Lines lines, Aggregate kind) {
  return aggregate_by(ReduceOneSided{part, lines}, kind);
}

Future<std::vector<std::size_t>> get_extremes(MatrixPart& part, Lines lines, Extreme kind) {
  return extremes_by(ReduceOneSided{part, lines}, kind);
}

}  // namespace lamellar::detail
