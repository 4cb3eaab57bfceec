#pragma once

#include <cstddef>

#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/intrusive_queue.hpp>
#include <lamellar/detail/support/locks.hpp>

namespace lamellar::detail {

class Waiter;

/// An amount of unfinished work, which tasks can wait to fall to a limit.
class LAMELLAR_EXPORT Throttle {
 public:
  explicit Throttle(std::size_t limit = 0) : limit_(limit) {}

  void add(std::size_t amount = 1) noexcept;
  /// The throttle may be gone before this returns.
  void remove(std::size_t amount = 1) noexcept;
  [[nodiscard]] bool is_over_limit() noexcept;

  /// Returns once the amount is at most the limit.
  void wait();

 private:
  const std::size_t limit_;
  SpinLock guard_;
  std::size_t amount_ LAMELLAR_GUARDED_BY(guard_) = 0;
  IntrusiveQueue<Waiter> waiters_ LAMELLAR_GUARDED_BY(guard_);
};

}  // namespace lamellar::detail
