#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include <lamellar/detail/support/intrusive_queue.hpp>

#include "executor/allowance.hpp"
#include "lib/link/batch.hpp"

namespace lamellar::detail {

/// Which messages a thread may start at this moment. It may always start the runtime's own.
struct Admission {
  /// How many of each handler's calls are in a Contention on the thread.
  using Contenders = std::unordered_map<CodeId, std::size_t>;

  /// The runs that it may not start, if that is one.
  [[nodiscard]] std::optional<RunFilter> refusal_of(const RunHeader& run) const {
    if (!run.is_users || admits({run.handler})) return std::nullopt;
    return RunFilter{users ? run.handler : RunFilter::all_users};
  }

  [[nodiscard]] bool admits(RunFilter runs) const {
    return users && (excluded == nullptr || !excluded->contains(runs.handler));
  }

  bool requests = true;  ///< It is not crowded.
  bool users = true;     ///< False off the main thread under LAMELLAR_HANDLER_THREAD=main.
  const Contenders* excluded = nullptr;  ///< Handlers of which too many wait for locks already.
};

/// Runs that have arrived and that the thread which met them could not start. They are kept apart
/// so that they hold up no other message. Not thread-safe.
///
/// They are copied, which frees their sender's slot, until the copies reach a limit. From then on
/// whole batches are kept with their slots taken, which stops those senders. Those that were
/// fetched go on counting against the budget for fetching.
class DeferredRuns {
 public:
  struct Entry {
    /// A batch that has not been started, or the rest of a copy that has. Else the other members
    /// are a copy.
    Batch* batch = nullptr;
    Pe source = 0;
    std::vector<std::byte> bytes{};
    std::vector<Pin> pins{};
  };

  struct Key {
    auto operator<=>(const Key&) const = default;

    Lane lane;
    RunFilter runs;
  };

  explicit DeferredRuns(std::size_t limit);

  /// For any thread.
  [[nodiscard]] bool empty() const noexcept { return empty_.load(std::memory_order_relaxed); }

  void push_back(Key key, Entry entry);
  void push_front(Key key, Entry entry);

  /// The oldest entry of some kind that is admitted.
  std::optional<std::pair<Key, Entry>> pop(const Admission& admission);
  [[nodiscard]] bool has(const Admission& admission) const;

  /// Whether no more runs of that kind should be copied. Where they wait for a lock, its holder may
  /// need a message that is behind them, so the limit gives way while none of them starts.
  [[nodiscard]] bool is_full(Key key) noexcept;

  /// Takes out the whole batches that wait for a lock, if there is now room to copy them. Their
  /// senders are stopped, so no arrival would ask.
  void take_whole_if_room(IntrusiveQueue<Batch>& into) noexcept;

  /// The same as `is_full` for the follow-ups that wait for any lock. They are copied all the same,
  /// since replies share their lane.
  [[nodiscard]] bool has_too_many_follow_ups() noexcept {
    return follow_ups_.allowance.is_spent(follow_ups_.bytes);
  }

 private:
  struct Account {
    Allowance allowance;
    std::size_t bytes = 0;
    bool may_have_whole_batches = false;
  };

  std::deque<Entry>& queue_for(Key key, const Entry& entry);
  Account& account_of(Key key) noexcept;

  std::map<Key, std::deque<Entry>> queues_;
  Key last_taken_{};
  Account for_main_;
  Account requests_;
  Account follow_ups_;
  // Relaxed is enough for this hint, as the queues are read under the channel's lock.
  std::atomic<bool> empty_{true};
};

}  // namespace lamellar::detail
