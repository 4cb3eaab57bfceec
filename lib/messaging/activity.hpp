#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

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

  // A team's messages are the world's too.
  static void start(Group& group, std::uint64_t count = 1) noexcept {
    start(group.messages, count);
    if (group.whole != nullptr) start(group.whole->messages, count);
  }
  void finish(Group& group, std::uint64_t count = 1) noexcept {
    finish(group.messages, count);
    if (group.whole != nullptr) finish(group.whole->messages, count);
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

  /// Objects' control messages. One PE starts each and another finishes it, so only the job's sum
  /// is even.
  alignas(64) Tally notices;

  /// Each message group that has been filled and not sent holds a copy.
  const std::shared_ptr<const void> unsent_groups = std::make_shared<char>();

 private:
  void wake_watchers() noexcept;

  alignas(64) std::atomic<bool> watched_{false};
  SpinLock guard_;
  WaitQueue watchers_;
};

}  // namespace lamellar::detail
