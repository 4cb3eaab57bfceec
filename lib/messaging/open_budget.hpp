#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

namespace lamellar::detail {

/// Divides the memory for open buffers among a PE's batchers. Each has a small reserve. Those that
/// have needed more since they last flushed share the whole budget, so one busy thread gets all of
/// it. Not thread-safe.
class OpenBudget {
 public:
  OpenBudget(std::size_t total, std::size_t batchers)
      : total_(total), reserve_(total / (2 * batchers)) {}

  [[nodiscard]] std::size_t held() const noexcept { return held_; }

  /// What one batcher holds.
  class Account {
   public:
    explicit Account(OpenBudget& budget) : budget_(budget) {}

    /// One of its buffers has filled, or it needs more of them than its reserve holds.
    void note_demand() noexcept {
      if (std::exchange(is_busy_, true)) return;
      ++budget_.busy_;
      budget_.held_by_busy_ += held_;
    }

    /// It has nothing left to send, and is back to its reserve.
    void end_demand() noexcept {
      if (!std::exchange(is_busy_, false)) return;
      --budget_.busy_;
      budget_.held_by_busy_ -= held_;
    }

    /// What it may hold. That falls as others become busy, and rises as they give buffers up.
    [[nodiscard]] std::size_t quota() const noexcept {
      if (!is_busy_) return budget_.reserve_;
      const std::size_t left =
          budget_.total_ - std::min(budget_.total_, budget_.held_by_busy_ - held_);
      return std::max(budget_.reserve_, std::min(budget_.total_ / budget_.busy_, left));
    }

    [[nodiscard]] bool has_room_for(std::size_t more) const noexcept {
      return held_ + more <= budget_.reserve_ || held_ + more <= quota();
    }

    void add(std::size_t bytes) noexcept {
      held_ += bytes;
      budget_.held_ += bytes;
      if (is_busy_) budget_.held_by_busy_ += bytes;
    }
    void remove(std::size_t bytes) noexcept {
      held_ -= bytes;
      budget_.held_ -= bytes;
      if (is_busy_) budget_.held_by_busy_ -= bytes;
    }

   private:
    OpenBudget& budget_;
    std::size_t held_ = 0;
    bool is_busy_ = false;
  };

 private:
  const std::size_t total_;
  const std::size_t reserve_;
  std::size_t held_ = 0;
  std::size_t busy_ = 0;
  std::size_t held_by_busy_ = 0;
};

}  // namespace lamellar::detail
