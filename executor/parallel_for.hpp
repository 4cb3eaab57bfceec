#pragma once

#include <cstdint>

#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/schedule.hpp>

namespace lamellar::detail {

class Executor;

/// Calls `body(begin, end)` on pieces that together cover `[0, count)`, on the caller and on the
/// other workers. The first exception stops the handing out of pieces and is rethrown.
void parallel_for(Executor& executor, std::uint64_t count, Schedule schedule,
                  FunctionRef<void(std::uint64_t, std::uint64_t)> body);

}  // namespace lamellar::detail
