#pragma once

#include <cstddef>
#include <vector>

#include <lamellar/detail/containers/workers.hpp>
#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/future.hpp>

#include "executor/parallel_for.hpp"

// How one call on a container becomes many pieces of work.
namespace lamellar::detail {

void on_workers(const TeamState& team, std::size_t count, FunctionRef<void(std::size_t)> work,
                MainHelps main_helps);

/// The future of all that `start` puts in the list. If it throws, it may leave empty places there.
/// With some under way the future then gets the exception instead, as they may still write to the
/// caller's memory.
Future<void> start_all(FunctionRef<void(std::vector<Future<void>>&)> start);

}  // namespace lamellar::detail
