#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <lamellar/detail/messaging/team_state.hpp>

#include "executor/worker.hpp"
#include "lib/support/counter.hpp"

namespace lamellar::detail {

/// WorkCounters that count one kind of work between them. Work may finish on another than it
/// started on, so only their sum is ever idle.
using WorkCounters = std::span<const WorkCounter>;

inline std::uint64_t sum_of(WorkCounters counters,
                            std::atomic<std::uint64_t> WorkCounter::* side) noexcept {
  std::uint64_t sum = 0;
  for (const WorkCounter& counter : counters) sum += counter.*side;
  return sum;
}

/// Whether all that had started has, at some moment, finished.
inline bool is_idle(WorkCounters counters) noexcept {
  const std::uint64_t finished = sum_of(counters, &WorkCounter::finished);
  return finished == sum_of(counters, &WorkCounter::started);
}

/// Counts a PE's unfinished work, and lets `wait_all` and `quiesce` sleep until there is none.
class Activity {
 public:
  explicit Activity(std::size_t threads) : tasks(threads + 1) {}

  // A task is counted on the calling thread, and need not finish on the one that spawned it.
  void start_task() noexcept {
    const Worker* const worker = Worker::current();
    if (worker == nullptr) return start(tasks.back());
    bump(tasks[worker->index()].started);
  }
  void finish_task() noexcept {
    ++tasks[Worker::current()->index()].finished;
    if (watched_ && is_idle(tasks)) wake_watchers();
  }

  static void start(WorkCounter& counter, std::uint64_t count = 1) noexcept {
    counter.started += count;
  }

  void finish(WorkCounter& counter, std::uint64_t count = 1) noexcept {
    const std::uint64_t finished = counter.finished += count;
    if (finished == counter.started && watched_) wake_watchers();
  }

  // A team's messages are the world's too.
  static void start(TeamState& team, std::uint64_t count = 1) noexcept {
    start(team.messages, count);
    if (team.whole != nullptr) start(team.whole->messages, count);
  }
  void finish(TeamState& team, std::uint64_t count = 1) noexcept {
    finish(team.messages, count);
    if (team.whole != nullptr) finish(team.whole->messages, count);
  }

  void wait_until_idle(WorkCounters counters);

  /// What the program spawned, by thread, so that they do not fight over one counter.
  std::vector<WorkCounter> tasks;

  /// The runtime's own work on this PE that may yet send: objects being destroyed, and
  /// collectives that nobody waits for.
  WorkCounter background;

  /// Buffers that hold pins, which only their own threads can give up.
  WorkCounter pinning;

  /// Objects' control messages. One PE starts each and another finishes it, so only the job's sum
  /// is ever idle.
  WorkCounter control_messages;

  /// Each message group that has been filled and not sent holds a copy.
  const std::shared_ptr<const void> unsent_groups = std::make_shared<char>();

 private:
  void wake_watchers() noexcept;

  alignas(64) std::atomic<bool> watched_{false};
  SpinLock guard_;
  WaitQueue watchers_ LAMELLAR_GUARDED_BY(guard_);
};

}  // namespace lamellar::detail
