#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <iterator>
#include <numeric>
#include <utility>
#include <vector>

#include <lamellar/detail/collectives/all_to_allv.hpp>
#include <lamellar/detail/containers/container_part.hpp>
#include <lamellar/detail/messaging/threads.hpp>

namespace lamellar::detail {

/// Collective. How many of its values this member sends to each, so that all have equal shares and
/// as few as possible move.
LAMELLAR_EXPORT std::vector<std::size_t> count_surplus(TeamState& team, std::size_t own);

/// One PE's values of a Bag. Each of the runtime's threads adds to a vector of its own.
template <class T>
class BagPart : public ContainerPart {
 public:
  explicit BagPart(const TeamState& team) : shards_(count_threads(team) + 1) {}

  void insert(T value) {
    Shard& shard = shards_[std::min(current_thread_index, shards_.size() - 1)];
    const ScopedLock lock(shard.lock);
    shard.values.push_back(std::move(value));
    shard.size.store(shard.values.size(), std::memory_order_relaxed);
  }

  [[nodiscard]] std::size_t size() const noexcept {
    std::size_t size = lent_.load(std::memory_order_relaxed);
    for (const Shard& shard : shards_) size += shard.size.load(std::memory_order_relaxed);
    return size;
  }

  /// It allocates before it takes any, and so leaves those that are inserted meanwhile.
  std::vector<T> take() {
    std::vector<std::size_t> counts;
    counts.reserve(shards_.size());
    for (const Shard& shard : shards_) counts.push_back(shard.size.load(std::memory_order_relaxed));
    const std::size_t total = std::reduce(counts.begin(), counts.end());
    const bool is_in_one_shard = std::ranges::max(counts) == total;
    std::vector<T> all;
    if (!is_in_one_shard) all.reserve(total);
    for (std::size_t i = 0; i < shards_.size(); ++i) {
      if (counts[i] == 0) continue;
      Shard& shard = shards_[i];
      const ScopedLock lock(shard.lock);
      is_in_one_shard ? all.swap(shard.values) : move_first(counts[i], shard.values, all);
      shard.size.store(shard.values.size(), std::memory_order_relaxed);
    }
    return all;
  }

  /// The values that the bag held, for one call on the whole of it to use with no lock. They still
  /// count as the bag's, and go back when this ends.
  class Loan {
   public:
    explicit Loan(BagPart& part) : values(part.take()), part_(part) {
      part.lent_.store(values.size(), std::memory_order_relaxed);
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      Shard& shard = part_.shards_.front();
      const ScopedLock lock(shard.lock);
      shard.values.swap(values);
      append(shard.values, std::move(values));
      shard.size.store(shard.values.size(), std::memory_order_relaxed);
      part_.lent_.store(0, std::memory_order_relaxed);
    }

    std::vector<T> values;

   private:
    BagPart& part_;
  };

  /// Collective.
  void rebalance() {
    Loan loan(*this);
    std::vector<T>& values = loan.values;
    const std::vector<std::size_t> counts = count_surplus(team_state(), values.size());
    const auto surplus =
        values.end() - static_cast<std::ptrdiff_t>(std::reduce(counts.begin(), counts.end()));
    const ExchangeOf<std::vector<T>, AsOne> call{team_state(), Call::all_to_allv, 0,
                                                 Waiting::at_once, true};
    std::vector<T> received = call.of_runs(surplus, counts).get();
    values.erase(surplus, values.end());
    if (values.size() < values.capacity() / 2) values.shrink_to_fit();
    // Loan has emptied this shard, so they go in without an allocation that could lose them.
    Shard& shard = shards_.back();
    const ScopedLock lock(shard.lock);
    append(shard.values, std::move(received));
    shard.size.store(shard.values.size(), std::memory_order_relaxed);
  }

  /// Calls `f(value)` for each, and `pause()` whenever that gives false.
  template <class F>
  void scan(F f, FunctionRef<void()> pause) {
    const Loan loan(*this);
    for (const auto& value : loan.values) {
      if (!f(static_cast<const T&>(value))) pause();
    }
  }

  void clear() {
    for (Shard& shard : shards_) {
      std::vector<T> dropped;
      const ScopedLock lock(shard.lock);
      dropped.swap(shard.values);
      shard.size.store(0, std::memory_order_relaxed);
    }
  }

 private:
  struct alignas(64) Shard {
    SpinLock lock{LockRank::elements};
    std::vector<T> values LAMELLAR_GUARDED_BY(lock);
    // Relaxed is enough, as no reader goes on from a size to the values.
    std::atomic<std::size_t> size{0};
  };

  static void move_first(std::size_t most, std::vector<T>& from, std::vector<T>& to) {
    const auto end = from.begin() + static_cast<std::ptrdiff_t>(std::min(most, from.size()));
    to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(end));
    from.erase(from.begin(), end);
    from.shrink_to_fit();
  }

  static void append(std::vector<T>& to, std::vector<T> more) {
    if (to.empty()) return to.swap(more);
    to.insert(to.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
  }

  std::vector<Shard> shards_;  // the last is for the threads that the user made
  std::atomic<std::size_t> lent_{0};
};

}  // namespace lamellar::detail
