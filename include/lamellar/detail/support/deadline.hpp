#pragma once

#include <chrono>

namespace lamellar::detail {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
using Seconds = std::chrono::duration<double>;

inline constexpr Deadline never = Deadline::max();

/// The moment `span` from now. Spans too long for the clock never end.
template <class Rep, class Period>
Deadline deadline_after(std::chrono::duration<Rep, Period> span) {
  const Seconds seconds = span;
  if (!(seconds.count() > 0)) return Clock::now();
  if (seconds > std::chrono::years(100)) return never;
  return Clock::now() + std::chrono::ceil<Clock::duration>(span);
}

}  // namespace lamellar::detail
