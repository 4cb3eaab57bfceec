#pragma once

#include <cstddef>
#include <vector>

#include <lamellar/detail/containers/workers.hpp>
#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/future.hpp>

// How one call on a container becomes many pieces of work.
namespace lamellar::detail {

/// The future of all that `start` adds to the list. If it throws with some under way, the future
/// gets the exception instead, as they may still write to the caller's memory.
Future<void> start_all(FunctionRef<void(std::vector<Future<void>>&)> start);

}  // namespace lamellar::detail
