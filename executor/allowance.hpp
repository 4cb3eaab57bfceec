#pragma once

#include <algorithm>
#include <cstddef>

#include <lamellar/detail/support/deadline.hpp>

namespace lamellar::detail {

/// A limit on work in progress that gives way while none of that work finishes, because it may be
/// waiting for the very work that the limit holds back. It may also be waiting for something slow,
/// so the limit gives way ever more rarely. Not thread-safe.
class Allowance {
 public:
  /// The limit starts at `first`, and grows by that much.
  explicit Allowance(std::size_t first) noexcept : first_(first), limit_(first) {}

  /// The limit starts at `first` and doubles up to `most`, from where it grows by one.
  Allowance(std::size_t first, std::size_t most) noexcept
      : first_(first), most_(most), limit_(first) {}

  /// Whether no more should start beside that much. If a limit with no `most` gives way now, it
  /// does so by at least `step`.
  [[nodiscard]] bool is_spent(std::size_t used, std::size_t step = 0) noexcept {
    return used >= limit_ && holds(used, step);
  }

  /// Whether that much is more than the limit allows without giving way.
  [[nodiscard]] bool may_be_spent(std::size_t used) const noexcept {
    return used >= std::min(first_, limit_);
  }

  /// Some of the work has finished, and that much is left.
  void note_progress(std::size_t used) noexcept {
    patience_ = never;
    growths_ = 0;
    if (used < first_) limit_ = first_;
  }

  /// The same where the work may finish far more slowly than the limit gives way. Until it is back
  /// under `first` the delay does not start afresh, so it soon outgrows the gaps in that work.
  void note_slow_progress(std::size_t used) noexcept {
    patience_ = never;
    if (used < first_) note_progress(used);
  }

  /// The last growth past `most` was not needed, as what started has not joined the work.
  void take_back(std::size_t used) noexcept {
    note_progress(used);
    limit_ = std::max(used, most_);
  }

  /// Withdraws the room that is left. The delay runs on.
  void stop_at(std::size_t used) noexcept { limit_ = std::min(used, limit_); }

  [[nodiscard]] bool is_past_most() const noexcept { return limit_ > most_; }

  /// Whether it has been spent for about ten seconds, with no progress in that time but the slow
  /// kind.
  [[nodiscard]] bool is_stuck() const noexcept {
    constexpr int growths_in_ten_seconds = 14;
    return growths_ >= growths_in_ten_seconds;
  }

  [[nodiscard]] std::size_t most() const noexcept { return most_; }
  [[nodiscard]] std::size_t first() const noexcept { return first_; }
  [[nodiscard]] bool has_grown() const noexcept { return limit_ != first_; }

  /// When a limit that is spent will next give way.
  [[nodiscard]] Deadline patience() const noexcept { return patience_; }

 private:
  bool holds(std::size_t used, std::size_t step) noexcept;

  const std::size_t first_;
  const std::size_t most_ = 0;  // 0 for a limit that grows in equal steps
  std::size_t limit_;
  int growths_ = 0;  // since work last finished
  Deadline patience_ = never;
};

}  // namespace lamellar::detail
