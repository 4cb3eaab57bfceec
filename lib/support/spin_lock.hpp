#pragma once

#include <lamellar/detail/support/deadline.hpp>

namespace lamellar::detail {

/// From now on a thread that waits that long for a SpinLock says so itself, as it cannot reach the
/// scheduler that reports other waits. 0 turns that off.
void report_spin_waits_after(Seconds timeout) noexcept;

}  // namespace lamellar::detail
