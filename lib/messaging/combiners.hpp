#pragma once

#include <atomic>
#include <vector>

#include <lamellar/detail/messaging/combiner.hpp>

#include "lib/messaging/activity.hpp"

namespace lamellar::detail {

/// The combiners of a PE that may hold updates, and the rules for when those leave. What is sent
/// here goes into the calling thread's buffers, with no wait for credit.
class Combiners {
 public:
  /// Those that one thread may append to.
  using Open = std::vector<Combiner*>;

  explicit Combiners(Activity& activity) noexcept : activity_(activity) {}

  void open(Combiner& combiner, Open& own);

  /// From a thread that is about to wait. A few updates leave at once if there is credit; if not,
  /// the log fills, and its owner then waits for some. Many have earned a cache, which must outlast
  /// such a wait.
  void close(Open& own, bool has_credit) noexcept;

  [[nodiscard]] bool in_use() const noexcept { return in_use_.load(std::memory_order_acquire); }

  void send_all() noexcept;

  /// For the progress thread's ticks: sends what has rested for a few, or waited for many.
  void send_stale() noexcept;

 private:
  /// Sends all that it holds if `is_due`, which is called under its lock. It may then be gone.
  void send_if(Combiner& combiner, FunctionRef<bool(Combiner&)> is_due) noexcept;
  void send_each_if(FunctionRef<bool(Combiner&)> is_due) noexcept;

  Activity& activity_;
  SpinLock lock_;
  std::vector<Combiner*> listed_ LAMELLAR_GUARDED_BY(lock_);  // each has pinned its object
  // Clearing it releases what was sent to a thread that then flushes the buffers.
  std::atomic<bool> in_use_{false};
};

}  // namespace lamellar::detail
