#pragma once

#include <numeric>
#include <vector>

#include "tests/harness/spmd.hpp"

/// One of each kind for an array of that size. The irregular one leaves PE 0 empty.
inline std::vector<lamellar::Distribution> distributions_of(std::size_t size,
                                                            const lamellar::Team& team = world()) {
  using lamellar::Distribution;
  const auto edge = [&](std::size_t rank) {
    return rank == team.num_pes() ? size
           : rank < 2             ? 0
                                  : size * rank * rank / (team.num_pes() * team.num_pes());
  };
  return {Distribution::block, Distribution::cyclic, Distribution::block_cyclic(3),
          Distribution::irregular(edge(team.my_pe() + 1) - edge(team.my_pe()))};
}

/// Collective. Each element holds its index.
template <class Array>
Array counting(std::size_t size, lamellar::Distribution distribution) {
  std::vector<typename Array::value_type> values(me() == pes() - 1 ? size : 0);
  std::iota(values.begin(), values.end(), 0);
  return Array::from_local(world(), values, distribution);
}
