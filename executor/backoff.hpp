#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include <lamellar/detail/support/deadline.hpp>

namespace lamellar::detail {

/// What one thread does on finding a mutex taken, going by how its last spins ended.
class Backoff {
 public:
  static constexpr Clock::duration close = std::chrono::microseconds(2);
  static constexpr Clock::duration least = std::chrono::nanoseconds(250);
  static constexpr Clock::duration most = std::chrono::microseconds(64);
  static constexpr unsigned most_skips = 255;

  /// Whether to suspend at once. Spins that keep failing mean that holders wait with the lock held,
  /// so ever fewer are tried.
  [[nodiscard]] bool skips_spin() noexcept {
    if (skips_left_ == 0) return false;
    --skips_left_;
    return true;
  }

  /// How long to keep away before a spin. Threads that do little but take one lock are fastest if
  /// one has it for a long stretch, as its data then stays in one cache. So the time grows while
  /// each collision closely follows a win, and is zero otherwise.
  [[nodiscard]] Clock::duration delay(Deadline now) noexcept {
    delay_ = now < won_ + close ? std::clamp(2 * delay_, least, most) : Clock::duration{};
    return delay_;
  }

  void note_win(Deadline now) noexcept {
    won_ = now;
    next_skips_ /= 2;
  }
  void note_loss() noexcept {
    skips_left_ = std::exchange(next_skips_, std::min(4 * next_skips_ + 1, most_skips));
  }

 private:
  Clock::duration delay_{};
  Deadline won_;
  unsigned skips_left_ = 0;
  unsigned next_skips_ = 0;
};

}  // namespace lamellar::detail
