#pragma once

#include <algorithm>
#include <atomic>

#include "executor/executor.hpp"
#include "lib/link/channel.hpp"

namespace lamellar::detail {

/// The rules by which `main` spins on a fastbox in place of a wait, when what it needs is likely to
/// come within a microsecond or two. No other worker waits for a call outside a task.
///
/// A look for other work reads a line of every thread and every peer. So a spin makes it only while
/// it has nothing else to do, and one spin in so many makes up for those that ended at once.
class Spinner {
 public:
  Spinner(Executor& executor, Channel& channel, bool only_main_serves)
      : looks(executor.options().oversubscribed ? 1 : usual_looks),
        executor_(executor),
        channel_(channel),
        interval_(only_main_serves || channel.has_network() ? 1 : usual_interval) {}

  /// Counts a spin. True if it must poll, as a wait would. What the `awaited` fastbox holds is no
  /// reason to, as the spin itself will find that.
  [[nodiscard]] bool must_poll(const Worker& worker,
                               const FastboxPair* awaited = nullptr) noexcept {
    const unsigned left = left_.load(std::memory_order_relaxed) - 1;
    left_.store(left != 0 ? left : interval_, std::memory_order_relaxed);
    // With a network, only a poll can tell whether there is work.
    return left == 0 && (interval_ == 1 || has_other_work(worker, awaited));
  }
  /// The progress thread calls it too, at each tick, for spins that are far apart.
  void poll_next_time() noexcept { left_.store(1, std::memory_order_relaxed); }

  /// After a collective for which the worker did not have to wait.
  void end_collective(Worker& worker) {
    worker.count_poll();
    if (must_poll(worker) && worker.serve()) poll_next_time();
  }

  [[nodiscard]] bool has_tasks() const noexcept { return !executor_.tasks().empty(); }
  [[nodiscard]] bool has_arrivals() const noexcept {
    return channel_.may_have_work() || channel_.fast_path().has_batch();
  }

  /// How often it looks at the fastbox before it waits in the usual way.
  const unsigned looks;

 private:
  static constexpr unsigned usual_looks = 64;
  static constexpr unsigned usual_interval = 32;

  /// A worker that may not spin may have a task to resume.
  [[gnu::noinline]] bool has_other_work(const Worker& worker,
                                        const FastboxPair* awaited) const noexcept {
    return !worker.may_spin() || has_tasks() || channel_.may_have_work() ||
           std::ranges::any_of(channel_.fast_path().all(), [awaited](const FastboxPair* pair) {
             return pair != awaited && pair->has_command();
           });
  }

  Executor& executor_;
  Channel& channel_;
  const unsigned interval_;
  // Relaxed is enough: if `main` overwrites a tick's store, the next tick makes up for it.
  std::atomic<unsigned> left_{1};
};

}  // namespace lamellar::detail
