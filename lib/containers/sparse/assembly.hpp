#pragma once

#include <lamellar/detail/containers/sparse_part.hpp>

namespace lamellar::detail {

/// Collective. Replaces a matrix's entries with those that the members give. If that fails on any,
/// it throws on all and nothing has changed.
void assemble(SparsePart& part, Call call, FunctionRef<void(VisitEntry)> give_entries,
              CombineValues combine);

/// For entries of which no two have one place.
inline constexpr auto keep_first_value = [](void* /*into*/, const void* /*other*/) {};

/// This PE's, in order.
void for_each_entry(const SparsePart& part, VisitEntry visit);

}  // namespace lamellar::detail
