#pragma once

#include <algorithm>
#include <chrono>

#include <lamellar/detail/support/deadline.hpp>

namespace lamellar::detail {

/// How long a wait spins before it sleeps. PEs that compute for milliseconds between collectives
/// never arrive together, and one that is slow to wake makes the others wait and sleep in turn. So
/// the time grows while a little more would have spared a sleep, as in Linux's halt polling.
class SpinTime {
 public:
  static constexpr Clock::duration least = std::chrono::microseconds(200);
  static constexpr Clock::duration most = std::chrono::milliseconds(5);

  [[nodiscard]] Clock::duration get() const noexcept { return time_; }

  /// A wait went on for that long after it had stopped spinning.
  void note_sleep(Clock::duration slept) noexcept {
    time_ = std::clamp(time_ + slept < most ? 2 * (time_ + slept) : time_ / 2, least, most);
  }

 private:
  Clock::duration time_ = least;
};

}  // namespace lamellar::detail
