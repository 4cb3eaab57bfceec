#pragma once

#include <cstddef>
#include <span>

#include <lamellar/detail/support/function_ref.hpp>

#include "lib/containers/array/runs.hpp"

namespace lamellar::detail {

/// The runs that one pass over memory merges.
inline constexpr std::size_t merge_fan_in = 32;

/// Calls a function once for each task of a merge, perhaps on several threads at once.
using RunTasks = FunctionRef<void(FunctionRef<void()>)>;

/// Merges each `merge_fan_in` sorted runs of `from` into one, at the same place in `to`, and gives
/// the edges of those. Equal records keep their order.
Edges merge_runs(std::span<const std::byte> from, const Edges& runs, std::span<std::byte> to,
                 const Ordering& ordering, RunTasks run_tasks);

}  // namespace lamellar::detail
