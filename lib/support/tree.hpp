#pragma once

#include <cstddef>
#include <vector>

namespace lamellar::detail {

/// The parent and then the children of a node, in a tree of `size` nodes whose root is 0.
inline std::vector<std::size_t> tree_neighbours(std::size_t node, std::size_t size) {
  constexpr std::size_t most_children = 8;
  std::vector<std::size_t> neighbours;
  if (node != 0) neighbours.push_back((node - 1) / most_children);
  for (std::size_t child = node * most_children + 1;
       child <= (node + 1) * most_children && child < size; ++child)
    neighbours.push_back(child);
  return neighbours;
}

}  // namespace lamellar::detail
