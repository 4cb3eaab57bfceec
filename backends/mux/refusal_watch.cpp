#include "backends/mux/refusal_watch.hpp"

#include <algorithm>
#include <utility>

namespace lamellar::detail {

std::optional<RefusalWatch::Verdict> RefusalWatch::note_refused(Pe pe, Deadline now) {
  if (timeout_ == Seconds{}) return std::nullopt;
  // A long gap is time for which this PE was away or the job suspended, and counts little.
  constexpr Seconds longest_gap(0.1);
  Streak& streak = streaks_.try_emplace(pe, Streak{now}).first->second;
  const Seconds before = streak.length;
  streak.length += std::min<Seconds>(now - std::exchange(streak.last, now), longest_gap);
  const bool is_lost = streak.length >= timeouts_until_lost * timeout_;
  if (is_lost || (before < timeout_ && streak.length >= timeout_))
    return Verdict{streak.length, is_lost};
  return std::nullopt;
}

}  // namespace lamellar::detail
