// Finds where each member's sorted records are to be cut, exactly. Every boundary between two
// members has a window of each one's records in which its cut must lie. In each round one record of
// those becomes the pivot, the members count the records before it, and the windows shrink to one
// side.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include <lamellar/detail/collectives/on_all.hpp>
#include <lamellar/error.hpp>
#include <lamellar/team.hpp>

#include "lib/containers/array/runs.hpp"

namespace lamellar::detail {
namespace {

struct Boundary {
  [[nodiscard]] bool is_found() const noexcept { return all.begin == target || all.end == target; }
  [[nodiscard]] std::size_t cut() const noexcept {
    return all.begin == target ? own.begin : own.end;
  }

  std::size_t target;  ///< The records of all members that belong before it.
  Slice own;
  Slice all;  ///< The sum of the members' windows.
};

class SplitterSearch {
 public:
  SplitterSearch(TeamState& team, Call call, std::span<const std::byte> own,
                 const Ordering& ordering)
      : team_(team), call_(call), own_(own), ordering_(ordering), random_(team.my_rank) {
    const std::size_t count = own.size() / ordering.record_size;
    std::vector<std::size_t> ends = Team(team).all_gather(count);
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    for (const std::size_t end : ends) boundaries_.push_back({end, {0, count}, {0, ends.back()}});
  }

  Edges run() {
    run_on_all(team_, {.call = call_},
               [this] { pivots_ = Pages(team_.size, ordering_.record_size); });
    for (unsigned round = 1;; ++round) {
      std::vector<Boundary*> open;
      for (Boundary& boundary : boundaries_) {
        if (!boundary.is_found()) open.push_back(&boundary);
      }
      if (open.empty()) break;
      // Interpolation takes a few rounds if the members' records are alike, and chance bounds them
      // if they are not.
      narrow(open, round % 3 != 0);
    }
    Edges edges{0};
    for (const Boundary& boundary : boundaries_)
      edges.push_back(boundary.cut() * ordering_.record_size);
    run_on_all(team_, {.call = call_}, [&] {
      if (error_) std::rethrow_exception(error_);
      if (!std::ranges::is_sorted(edges)) throw_inconsistent_order();
    });
    return edges;
  }

 private:
  /// The member with the least bid gives the pivot, and its chance is its share of the window.
  std::uint64_t bid(const Boundary& boundary) {
    if (boundary.own.size() == 0) return ~std::uint64_t{0};
    const double time =
        std::exponential_distribution(static_cast<double>(boundary.own.size()))(random_);
    return std::uint64_t{std::bit_cast<std::uint32_t>(std::abs(static_cast<float>(time)))} << 32 |
           team_.my_rank;
  }

  std::size_t choose_pivot(const Boundary& boundary, bool interpolates) {
    const std::uint64_t in_all =
        interpolates ? boundary.target - boundary.all.begin : random_() % boundary.all.size();
    return boundary.own.begin +
           static_cast<std::size_t>(Uint128{in_all} * boundary.own.size() / boundary.all.size());
  }

  /// Of another member's pivot. After an exception any place will do, as the rounds must go on.
  std::size_t place_of(const std::byte* pivot, Pe giver, Slice window) {
    const auto is_before = [&](std::size_t at) {
      const std::byte* const record = &own_[at * ordering_.record_size];
      return team_.my_rank < giver ? !ordering_.less(pivot, record) : ordering_.less(record, pivot);
    };
    try {
      const NoRuntimeCalls scope(key_code);
      return first_where_not(window, is_before);
    } catch (...) {
      error_ = std::current_exception();
      return window.begin;
    }
  }

  void narrow(const std::vector<Boundary*>& open, bool interpolates) {
    const std::size_t size = ordering_.record_size;
    std::vector<std::uint64_t> bids(open.size());
    std::ranges::transform(open, bids.begin(), [this](const Boundary* each) { return bid(*each); });
    bids = all_reduce_now(team_, std::move(bids), op::min, call_);
    const auto giver = [&](std::size_t i) -> Pe { return static_cast<std::uint32_t>(bids[i]); };

    const std::span pivots = pivots_.as<std::uint8_t>().first(open.size() * size);
    std::ranges::fill(pivots, 0);
    std::vector<std::size_t> places(open.size());
    for (std::size_t i = 0; i < open.size(); ++i) {
      if (giver(i) != team_.my_rank) continue;
      places[i] = choose_pivot(*open[i], interpolates);
      std::memcpy(&pivots_.as<>()[i * size], &own_[places[i] * size], size);
    }
    Team(team_).all_reduce_in_place(pivots, op::bit_or);

    for (std::size_t i = 0; i < open.size(); ++i) {
      if (giver(i) != team_.my_rank)
        places[i] = place_of(&pivots_.as<>()[i * size], giver(i), open[i]->own);
    }
    const std::vector<std::size_t> sums = all_reduce_now(team_, places, op::sum, call_);
    for (std::size_t i = 0; i < open.size(); ++i) {
      Boundary& boundary = *open[i];
      if (sums[i] < boundary.target) {
        boundary.all.begin = sums[i] + 1;
        boundary.own.begin = places[i] + (giver(i) == team_.my_rank ? 1 : 0);
      } else {
        boundary.all.end = sums[i];
        boundary.own.end = places[i];
      }
    }
  }

  TeamState& team_;
  const Call call_;
  const std::span<const std::byte> own_;
  const Ordering& ordering_;
  std::mt19937_64 random_;
  std::vector<Boundary> boundaries_;
  Pages pivots_;
  std::exception_ptr error_;
};

}  // namespace

void throw_inconsistent_order() {
  throw Error("the elements cannot be sorted, as their keys do not compare the same way each time");
}

Edges split_runs(TeamState& team, Call call, std::span<const std::byte> own,
                 const Ordering& ordering) {
  return SplitterSearch(team, call, own, ordering).run();
}

}  // namespace lamellar::detail
