#pragma once

#include <cstddef>

#include "executor/allowance.hpp"

namespace lamellar::detail {

/// A thread's suspended tasks of one kind, and the limit on starting more. Each holds one of the
/// process's stacks. Not thread-safe.
class Crowd {
 public:
  /// No limit is lower.
  static constexpr std::size_t least_limit = 8;

  /// What the limits follow from. It outlives the crowds.
  struct Shares {
    std::size_t stacks;  ///< The most that the process can have.
    std::size_t workers;
    bool is_worker;  ///< False for the progress thread and the helper thread.
  };

  /// Whether the next task to start would add to the process's stacks.
  enum class NextStack : bool { reused, fresh };

  void add(std::size_t weight) noexcept { size_ += weight; }
  void remove(std::size_t weight) noexcept { size_ -= weight; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// When a crowd that is full will next have room, if none of it finishes.
  [[nodiscard]] Deadline patience() const noexcept { return allowance_.patience(); }

 protected:
  Crowd(const Shares& shares, const Allowance& allowance) noexcept
      : shares_(shares), allowance_(allowance) {}

  [[nodiscard]] bool are_stacks_short() const noexcept;
  void stop_if_stacks_are_short(NextStack next) noexcept;

  const Shares& shares_;
  Allowance allowance_;
  std::size_t size_ = 0;
};

/// Those that wait for anything but a lock or room in a budget.
class WaitingCrowd : public Crowd {
 public:
  explicit WaitingCrowd(const Shares& shares) noexcept;

  [[nodiscard]] std::size_t usual_limit() const noexcept { return allowance_.first(); }
  [[nodiscard]] bool has_grown() const noexcept { return allowance_.has_grown(); }

  /// A quick look, which comes before `is_full`.
  [[nodiscard]] bool is_large() const noexcept { return size_ >= usual_limit(); }
  bool is_full(NextStack next) noexcept;

  /// Some of it has finished.
  void note_progress() noexcept;
};

/// Those in a Contention.
class ContendingCrowd : public Crowd {
 public:
  enum class Of : bool { tasks, handlers };

  ContendingCrowd(const Shares& shares, Of kind) noexcept;

  /// A quick look, which comes before `is_full`.
  [[nodiscard]] bool is_large() const noexcept { return size_ >= least_limit; }
  bool is_full(NextStack next) noexcept;

  /// Whether more can start only if the limit gives way.
  [[nodiscard]] bool may_be_full() const noexcept { return allowance_.may_be_spent(size_); }

  /// Some of it has finished.
  void note_progress() noexcept { allowance_.note_progress(size_); }

  /// Whether the limit has gone past its cap, to let a lock's holder get on.
  [[nodiscard]] bool is_past_cap() const noexcept { return allowance_.is_past_most(); }
  /// The last such step was not needed, as what started has not joined the crowd.
  void take_step_back() noexcept { allowance_.take_back(size_); }

 private:
  [[nodiscard]] bool gets_what_is_left() const noexcept;
};

}  // namespace lamellar::detail
