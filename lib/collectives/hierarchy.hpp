#pragma once

#include <bit>
#include <cstddef>
#include <vector>

#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/detail/support/function_ref.hpp>

namespace lamellar::detail {

/// The binary tree over a team's ranks by which every reduction combines its values. The first
/// ranks pair up until a power of two is left, and those *places* are then halved.
class CombiningTree {
 public:
  explicit CombiningTree(std::size_t size) : size_(size), pairs_(size - std::bit_floor(size)) {}

  /// The first rank of the second half of a node.
  [[nodiscard]] Pe middle(Slice node) const noexcept {
    if (node.size() == 2) return node.begin + 1;
    const std::size_t place = (place_of(node.begin) + place_of(node.end)) / 2;
    return place < pairs_ ? 2 * place : place + pairs_;
  }

  /// The nodes above a rank, from the lowest to the root.
  [[nodiscard]] std::vector<Slice> nodes_above(Pe rank) const;

 private:
  [[nodiscard]] std::size_t place_of(Pe rank) const noexcept {
    return rank < 2 * pairs_ ? rank / 2 : rank - pairs_;
  }

  std::size_t size_;
  std::size_t pairs_;
};

/// Which members of a team share a host. Ranks count as on one host only where they are in a row.
struct Hierarchy {
  Hierarchy(std::size_t size, FunctionRef<Pe(Pe)> host_of_rank);

  /// The first rank on each host, and then the size. Empty where hosts make no difference: there is
  /// one, or no two members share one.
  std::vector<Pe> hosts;

  /// The same for the largest nodes of the CombiningTree that lie within a host, whose first ranks
  /// are the *leaders*. A host is one such group if all hosts have the same power of two of the
  /// members, and otherwise a few. Plans that follow these groups combine values just as flat ones
  /// do, so that no result's bits depend on where the members are.
  std::vector<Pe> groups;
};

}  // namespace lamellar::detail
