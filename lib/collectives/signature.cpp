#include "lib/collectives/signature.hpp"

#include <array>
#include <utility>

#include <fmt/format.h>

namespace lamellar::detail {

const char* name_of(Call call) {
  static constexpr std::array names{"barrier",
                                    "all_reduce",
                                    "all_reduce_in_place",
                                    "reduce",
                                    "reduce_scatter",
                                    "inclusive_scan",
                                    "exclusive_scan",
                                    "broadcast_in_place",
                                    "broadcast",
                                    "scatter",
                                    "gather",
                                    "gatherv",
                                    "all_gather",
                                    "all_gatherv",
                                    "all_to_all",
                                    "all_to_allv",
                                    "exchange",
                                    "quiesce",
                                    "for_each_line",
                                    "for_each_record",
                                    "for_each_row",
                                    "for_each_edge",
                                    "write_text",
                                    "split",
                                    "subteam",
                                    "make_darc",
                                    "make_local_rw_darc",
                                    "make_global_rw_darc",
                                    "into_darc",
                                    "into_local_rw",
                                    "into_global_rw",
                                    "collective_write",
                                    "a region's constructor",
                                    "an array's constructor",
                                    "into_unsafe",
                                    "into_read_only",
                                    "into_atomic",
                                    "into_local_lock",
                                    "into_global_lock",
                                    "fill",
                                    "a dist_iter's consumer",
                                    "a sort",
                                    "argsort",
                                    "unique_counts",
                                    "an array's inclusive_scan",
                                    "an array's exclusive_scan",
                                    "save_npy",
                                    "load_npy",
                                    "a matrix's constructor",
                                    "an aggregate",
                                    "an argmin or argmax",
                                    "a SparseMatrix's from_local",
                                    "load_mtx",
                                    "save_mtx",
                                    "multiply_into",
                                    "transposed",
                                    "a HashMap's constructor",
                                    "a HashSet's constructor",
                                    "a Bag's constructor",
                                    "a DisjointSet's constructor",
                                    "a container's size",
                                    "a container's clear",
                                    "reserve",
                                    "shrink_to_fit",
                                    "a container's for_each",
                                    "parallel_for_each",
                                    "erase_if",
                                    "top_k",
                                    "rebalance",
                                    "a DisjointSet's count",
                                    "the constructor of Roles",
                                    "a ParameterServer's constructor",
                                    "a ParameterServer's for_each",
                                    "a Checkpoint's constructor",
                                    "a Checkpoint's save",
                                    "a Checkpoint's restore",
                                    "~World"};
  static_assert(names.size() == static_cast<std::size_t>(Call::end_world) + 1);
  return names.at(static_cast<std::size_t>(call));
}

std::string describe_mismatch(Pe first_rank, Step first, Pe second_rank, Step second) {
  if (first_rank > second_rank) {
    std::swap(first_rank, second_rank);
    std::swap(first, second);
  }
  const std::string_view name = name_of(first.call);
  const auto with = [&](const char* what, std::uint64_t one, std::uint64_t other) {
    return fmt::format("PE {} called {} with {} {} but PE {} with {}", first_rank, name, what, one,
                       second_rank, other);
  };
  if (first.call != second.call) {
    return fmt::format(
        "PE {} called {} but PE {} called {}; every member must call the same "
        "collectives in the same order",
        first_rank, name, second_rank, name_of(second.call));
  }
  if (first.root != second.root) return with("root", first.root, second.root);
  if (first.size != second.size && first.call != Call::subteam)
    return with("a size of", first.size, second.size);
  return fmt::format(
      "PE {} and PE {} called {} with different {}", first_rank, second_rank, name,
      first.call == Call::subteam ? "lists of PEs" : "types, operations or distributions");
}

}  // namespace lamellar::detail
