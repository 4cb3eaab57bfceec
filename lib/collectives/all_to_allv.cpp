#include <numeric>

#include <fmt/format.h>

#include <lamellar/detail/collectives/all_to_allv.hpp>
#include <lamellar/error.hpp>
#include <lamellar/op.hpp>

namespace lamellar::detail {

void check_counts(const TeamState& team, std::span<const std::size_t> counts, std::size_t size) {
  if (counts.size() != team.size) {
    throw Error(fmt::format("all_to_allv needs one count for each of the {} members, not {}",
                            team.size, counts.size()));
  }
  if (const Uint128 sum = std::accumulate(counts.begin(), counts.end(), Uint128{0}); sum != size) {
    throw Error(
        fmt::format("the counts of all_to_allv add up to {}, but there are {} values", sum, size));
  }
}

void throw_bad_owner(const TeamState& team, Pe owner) {
  throw Error(fmt::format("there is no PE {} to send a value to: the team has PEs 0 to {}",
                          static_cast<std::ptrdiff_t>(owner), team.size - 1));
}

}  // namespace lamellar::detail
