#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <vector>

#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/detail/containers/ordering.hpp>
#include <lamellar/detail/messaging/team_state.hpp>

// The steps of the sorts and scans. A run is some records in a row, and runs are given by their
// edges: where each begins, in bytes, and where the last ends.
namespace lamellar::detail {

using Edges = std::vector<std::size_t>;

/// Names the user's code in the error for a call of the runtime.
inline constexpr const char* key_code = "the key or the comparison of a sort";

[[noreturn]] void throw_inconsistent_order();

/// A binary search for the end of the places at which `holds` is true.
template <std::predicate<std::size_t> F>
std::size_t first_where_not(Slice places, F holds) {
  while (places.size() != 0) {
    const std::size_t middle = places.begin + places.size() / 2;
    places = holds(middle) ? Slice{middle + 1, places.end} : Slice{places.begin, middle};
  }
  return places.begin;
}

/// Collective. Sends the runs of `from` to the members in turn, and puts theirs in `to`, which they
/// must fill. Gives the edges of those.
Edges exchange_runs(TeamState& team, std::span<const std::byte> from, const Edges& edges,
                    std::span<std::byte> to);

/// Collective. Each member's records are sorted. Divides them into a run for each member, such that
/// each would get as many as it has, and none that belongs after the next member's. Equal records
/// stay in the order of their ranks and places.
Edges split_runs(TeamState& team, Call call, std::span<const std::byte> own,
                 const Ordering& ordering);

}  // namespace lamellar::detail
