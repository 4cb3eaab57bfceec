#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <lamellar/detail/group.hpp>

#include "executor/worker.hpp"
#include "lib/support/counter.hpp"

namespace lamellar::detail {

/// Tallies that count one kind of work between them. Only their sum need ever be even.
using Tallies = std::span<const Tally>;

inline std::uint64_t sum_of(Tallies tallies, std::atomic<std::uint64_t> Tally::* side) noexcept {
  std::uint64_t sum = 0;
  for (const Tally& tally : tallies) sum += tally.*side;
  return sum;
}

/// Whether all that had started has, at some moment, finished.
inline bool is_even(Tallies tallies) noexcept {
  const std::uint64_t finished = sum_of(tallies, &Tally::finished);
  return finished == sum_of(tallies, &Tally::started);
}

/// Counts a PE's unfinished work, and lets `wait_all` and `quiesce` sleep until there is none.
class Activity {
 public:
  explicit Activity(std::size_t threads) : tasks(threads + 1) {}

  // A task is counted on the calling thread, and need not finish on the one that spawned it.
  void start_task() noexcept {
    const Worker* const worker = Worker::current();
    worker != nullptr ? bump(tasks[worker->index()].started) : start(tasks.back());
  }
  void finish_task() noexcept {
    ++tasks[Worker::current()->index()].finished;
    if (watched_ && is_even(tasks)) wake_watchers();
  }

  static void start(Tally& tally, std::uint64_t count = 1) noexcept { tally.started += count; }

  void finish(Tally& tally, std::uint64_t count = 1) noexcept {
    const std::uint64_t finished = tally.finished += count;
    if (finished == tally.started && watched_) wake_watchers();
  }

  // A team's messages are the world's too.
  static void start(Group& group, std::uint64_t count = 1) noexcept {
    start(group.messages, count);
    if (group.whole != nullptr) start(group.whole->messages, count);
  }
  void finish(Group& group, std::uint64_t count = 1) noexcept {
    finish(group.messages, count);
    if (group.whole != nullptr) finish(group.whole->messages, count);
  }

  void wait_until_even(Tallies tallies);

  /// What the program spawned, by thread, so that they do not fight over one counter.
  std::vector<Tally> tasks;

  /// The runtime's own work on this PE that may yet send: objects being destroyed, and
  /// collectives that nobody waits for.
  Tally upkeep;

  /// Buffers that hold pins, which only their own threads can give up.
  Tally pinning;

  /// Objects' control messages. One PE starts each and another finishes it, so only the job's sum
  /// is even.
  Tally notices;

  /// Each message group that has been filled and not sent holds a copy.
  const std::shared_ptr<const void> unsent_groups = std::make_shared<char>();

 private:
  void wake_watchers() noexcept;

  alignas(64) std::atomic<bool> watched_{false};
  SpinLock guard_;
  WaitQueue watchers_;
};

}  // namespace lamellar::detail
