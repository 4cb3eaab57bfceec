#pragma once

#include <cstdint>

#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/schedule.hpp>

namespace lamellar::detail {

class Executor;

/// Whether `main` helps with another thread's loop. A body that suspends there keeps the loop from
/// ending for as long as `main` then stays out of the runtime.
enum class MainHelps : std::uint8_t { yes, no };

/// Calls `body(begin, end)` on pieces that together cover `[0, count)`, on the caller and on the
/// other workers. The first exception stops the handing out of pieces and is rethrown.
void parallel_for(Executor& executor, std::uint64_t count, Schedule schedule,
                  FunctionRef<void(std::uint64_t, std::uint64_t)> body,
                  MainHelps main_helps = MainHelps::yes);

}  // namespace lamellar::detail
