#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include <lamellar/detail/support/function_ref.hpp>

#include "lib/messaging/activity.hpp"

namespace lamellar::detail {

struct Handler;
struct LogCursor;
class UpdateLog;

/// The logs of a PE that may hold updates, and the rules for when those leave. What is sent
/// here goes into the calling thread's buffers, with no wait for credit.
class UpdateLogs {
 public:
  /// Those that one thread may append to.
  using Open = std::vector<std::shared_ptr<UpdateLog>>;

  explicit UpdateLogs(Activity& activity) noexcept : activity_(activity) {}

  LogCursor& open(std::shared_ptr<UpdateLog> log, const Handler& handler, Open& own);

  /// From a thread that is about to wait. The updates of a log that leaves late go at once only if
  /// they are few and `sends_few`, which needs credit; otherwise the log fills, and its owner then
  /// waits for some. Many have earned a cache, which must outlast such a wait.
  void close(Open& own, bool sends_few) noexcept;

  [[nodiscard]] bool in_use() const noexcept { return in_use_.load(std::memory_order_acquire); }

  /// Whether or not there is credit. Their owners wait for that when they next post.
  void send_all() noexcept;

  /// For the progress thread's ticks. A log that leaves promptly is sent at every other one. The
  /// others need credit, and must have rested for a few or waited for many.
  void send_stale(bool has_credit) noexcept;

 private:
  /// Sends all that it holds if `is_due`, which is called under its lock. It may then be gone.
  void send_if(UpdateLog& log, FunctionRef<bool(UpdateLog&)> is_due) noexcept;
  void send_each_if(FunctionRef<bool(UpdateLog&)> is_due) noexcept;

  Activity& activity_;
  SpinLock lock_;
  std::vector<std::shared_ptr<UpdateLog>> listed_
      LAMELLAR_GUARDED_BY(lock_);  // each has pinned its object
  // Clearing it releases what was sent to a thread that then flushes the buffers.
  std::atomic<bool> in_use_{false};
};

}  // namespace lamellar::detail
