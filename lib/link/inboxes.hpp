#pragma once

#include "lib/link/credit.hpp"
#include "lib/link/deferred_runs.hpp"
#include "lib/link/traffic_stats.hpp"

namespace lamellar::detail {

/// Chooses which of the batches that have arrived runs next. Not thread-safe.
class Inboxes {
 public:
  Inboxes(CommandQueue& queue, Credit& credit, TrafficStats& traffic, std::size_t most_deferred)
      : queue_(queue), credit_(credit), traffic_(traffic), deferred_(most_deferred) {}

  /// The next batch to run, control first; null when none may start. The caller gives each one
  /// to `put_back` or to the channel's `consumed`, and in the end to its `recycle`.
  Batch* take(const Admission& admission);

  /// Whether `take` might give one.
  [[nodiscard]] bool has(Admission admission) noexcept;

  /// For a batch of which only some messages have been read.
  void put_back(Batch& batch) noexcept { queue_.inbox(batch.lane).push_front(batch); }

  /// `take` gives what is put here to a thread that admits it. Call `review_brake` afterwards.
  DeferredRuns& deferred() noexcept { return deferred_; }
  void review_brake() noexcept {
    credit_.note_deferred_follow_ups(deferred_.has_too_many_follow_ups());
  }

  /// At each tick while it `has_deferred_runs`.
  void review_deferred() noexcept {
    review_brake();
    deferred_.take_whole_if_room(queue_.inbox(Lane::request));
  }

  /// Any thread may ask, with no lock.
  [[nodiscard]] bool has_deferred_runs() const noexcept { return !deferred_.empty(); }

 private:
  [[nodiscard]] bool is_turn_of_requests() const noexcept;
  [[nodiscard]] IntrusiveQueue<Batch>* next_inbox(bool accept_requests) noexcept;
  Batch* take_deferred(Admission admission);
  bool defer_whole(Batch& batch, const Admission& admission);
  void begin(Batch& batch) noexcept;

  CommandQueue& queue_;
  Credit& credit_;
  TrafficStats& traffic_;
  DeferredRuns deferred_;
  std::uint64_t follow_ups_in_a_row_ = 0;
};

}  // namespace lamellar::detail
