#pragma once

#include <chrono>

#include <lamellar/detail/support/deadline.hpp>
#include <lamellar/detail/support/export.hpp>

namespace lamellar {

namespace detail {
LAMELLAR_EXPORT void sleep_until(Deadline deadline);
}  // namespace detail

/// Sends what this thread has buffered, and lets other tasks and handlers run on it.
LAMELLAR_EXPORT void yield();

/// Suspends the caller for at least `span`, while its thread does other work.
template <class Rep, class Period>
void sleep_for(std::chrono::duration<Rep, Period> span) {
  detail::sleep_until(detail::deadline_after(span));
}

}  // namespace lamellar
