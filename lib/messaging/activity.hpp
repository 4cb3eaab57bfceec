#pragma once

#include <atomic>
#include <cstdint>

#include <lamellar/detail/group.hpp>

#include "executor/waiter.hpp"

namespace lamellar::detail {

/// Counts a PE's unfinished work, and lets `wait_all` and `quiesce` sleep until there is none.
class Activity {
 public:
  static void start(Tally& tally, std::uint64_t count = 1) noexcept { tally.started += count; }

  void finish(Tally& tally, std::uint64_t count = 1) noexcept {
    const std::uint64_t finished = tally.finished += count;
    if (finished == tally.started && watched_) wake_watchers();
  }

  /// Returns once all that the tally had started has, at some moment, finished.
  void wait_until_even(const Tally& tally);

  /// What the program spawned.
  alignas(64) Tally tasks;

  /// The runtime's own work on this PE that may yet send: objects being destroyed, and
  /// collectives that nobody waits for.
  alignas(64) Tally upkeep;

  /// Buffers that hold pins, which only their own threads can give up.
  alignas(64) Tally pinning;

  /// Lifetime messages. One PE starts each and another finishes it, so only the job's sum is even.
  alignas(64) Tally notices;

 private:
  void wake_watchers() noexcept;

  alignas(64) std::atomic<bool> watched_{false};
  SpinLock guard_;
  WaitQueue watchers_;
};

}  // namespace lamellar::detail
