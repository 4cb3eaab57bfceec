#pragma once

#include <cstddef>
#include <vector>

#include <lamellar/detail/collective.hpp>

namespace lamellar::detail {

/// One member's step in a collective: it sends its value to some ranks, then waits for others'.
/// Rounds have the same numbers on every member, so one may be empty.
struct Round {
  std::vector<Pe> send_to;
  std::size_t arrivals = 0;
  Merge merge = Merge::after;
};

using Plan = std::vector<Round>;

/// The n-way dissemination barrier, with up to `partners` signals in each round.
Plan plan_dissemination(Pe rank, std::size_t size, std::size_t partners);

/// Recursive doubling. Both partners of an exchange combine the same two values in the same order,
/// so all members end with the same bits.
Plan plan_doubling(Pe rank, std::size_t size);

}  // namespace lamellar::detail
