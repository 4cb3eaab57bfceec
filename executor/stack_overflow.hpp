#pragma once

#include <cstddef>

namespace lamellar::detail {

/// From now on a task that overflows its stack ends the job with a line that says so. It
/// calls `watch_for_exit`, on which exit notice after any other crash depend too.
void report_stack_overflows(std::size_t stack_size);

}  // namespace lamellar::detail
