#pragma once

#include <cstddef>

#include <lamellar/detail/messaging/team_state.hpp>
#include <lamellar/detail/support/function_ref.hpp>

namespace lamellar::detail {

/// Calls `work` with each number below `count`, on this PE's workers.
LAMELLAR_EXPORT void on_workers(const TeamState& team, std::size_t count,
                                FunctionRef<void(std::size_t)> work);

}  // namespace lamellar::detail
