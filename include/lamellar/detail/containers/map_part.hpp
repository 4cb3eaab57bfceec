#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/container_part.hpp>
#include <lamellar/detail/containers/flat_table.hpp>
#include <lamellar/detail/containers/grouping.hpp>
#include <lamellar/detail/containers/shared_growth.hpp>
#include <lamellar/detail/messaging/threads.hpp>
#include <lamellar/detail/messaging/update_log.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>
#include <lamellar/hash.hpp>

namespace lamellar::detail {

template <class H, class K>
concept HashOf = std::is_empty_v<H> && std::invocable<H, const K&>;

/// What one of that many equal shares of randomly dealt things hardly ever exceeds.
LAMELLAR_EXPORT std::size_t share_with_margin(std::size_t total, std::size_t shares) noexcept;

[[noreturn]] LAMELLAR_EXPORT void throw_unequal_key();

/// One PE's entries of a HashMap, a HashSet or a DisjointSet.
template <class K, class V, class H>
class MapPart : public ContainerPart {
 public:
  using Key = K;
  using Value = V;

  struct Mixed {
    std::uint64_t operator()(const K& key) const {
      return std::same_as<H, Hash<K>> ? H{}(key) : mix(H{}(key));
    }
  };

  /// How visits reach the entries.
  class Cursor;

  explicit MapPart(const TeamState& team, MaxLoad load = MaxLoad::four_fifths)
      : shards_(count_locks(team)), hints_(shards_.size()), update_logs_(count_threads(team)) {
    for (Shard& shard : shards_) shard.table.set_max_load(load);
  }

  /// The hash's high half chooses the member, and its low bits the shard.
  [[nodiscard]] Pe owner_by_hash(std::uint64_t hash) const {
    return (hash >> 32) * team_state().size >> 32;
  }
  [[nodiscard]] Pe owner(const K& key) const { return owner_by_hash(Mixed{}(key)); }

  /// Throws Error for a key that could never be found again.
  [[gnu::always_inline]] static void check_key(const K& key) {
    if constexpr (!std::integral<K> && !is_instance<K, std::basic_string>) {
      if (!(key == key)) throw_unequal_key();  // NOLINT(misc-redundant-expression)
    }
  }
  [[nodiscard, gnu::always_inline]] Pe checked_owner(const K& key) const {
    check_key(key);
    return owner(key);
  }

  /// The place for the log of one of the runtime's threads and one of the operations.
  [[nodiscard]] std::shared_ptr<UpdateLog>& update_log(std::size_t thread, unsigned op) noexcept {
    return update_logs_[thread][op - 1];
  }

  /// Takes no lock, as the caller may hold one.
  [[nodiscard]] std::size_t size() const {
    std::size_t size = 0;
    for (const Shard& shard : shards_) size += shard.size.load(std::memory_order_relaxed);
    return size;
  }

  [[nodiscard]] std::size_t num_shards() const noexcept { return shards_.size(); }

  /// While no entry is added: calls `f(key, value)` for each under its lock, and `pause()` with no
  /// lock held whenever `f` gives false.
  template <class F>
  void scan(F f, FunctionRef<void()> pause) {
    for (Shard& shard : shards_) {
      for (std::optional<std::size_t> from = 0; from;) {
        ScopedLock lock(shard.lock);
        from = shard.table.scan(*from, f);
        lock.unlock();
        if (from) pause();
      }
    }
  }

  /// The same with no pause.
  template <class F>
  void scan(F f) {
    const auto each = [&f](const K& key, const V& value) {
      f(key, value);
      return true;
    };
    scan(each, [] {});
  }

  void clear() {
    for (Shard& shard : shards_) {
      Table old;
      change(shard, [&old](Table& table) { table.swap(old); });
    }
  }

  /// Makes room for this PE's share of that many entries.
  void reserve(std::size_t total) {
    const std::size_t each = share_with_margin(total, team_state().size * shards_.size());
    change_all([each](Table& table) { table.reserve(each); });
  }

  void shrink_to_fit() {
    change_all([](Table& table) { table.shrink_to_fit(); });
    trim_free_memory();
  }

  // A loop marks the entries, calls `for_each_marked` for every shard, and ends.

  void begin_loop() {
    change_all([](Table& table) { table.mark_all(); });
  }
  void end_loop() noexcept {
    change_all([](Table& table) { table.unmark_all(); });
  }

  /// Calls `f(key, value)` on those that are still there, and erases one if that gives true. Gives
  /// their number. The lock is let go while `f` waits, so the value is moved to where no other
  /// entry can displace it.
  template <class F>
  std::size_t for_each_marked(std::size_t index, NoSuspendScope::Allows allows, F& f) {
    Shard& shard = shards_[index];
    std::size_t erased = 0;
    for (;; catch_up(team_state())) {
      Reservation reservation;
      NoSuspendScope scope(allows, "the callable of a parallel_for_each", &reservation);
      scope.hold(shard.lock);
      Entry* const entry = shard.table.take_marked();
      if (entry == nullptr) break;
      const Loan loan(shard, *entry, reservation);
      if (f(loan.key, loan.value) && shard.loan == &loan)
        erased += shard.erase(loan.key, Mixed{}(loan.key)) ? 1 : 0;
    }
    if (erased != 0) change(shard, [](Table& table) { table.trim(); });
    return erased;
  }

 private:
  using Table = FlatTable<K, V, Mixed>;
  using Entry = typename Table::Entry;
  struct Loan;

  struct alignas(64) Shard {
    bool erase(const K& key, std::uint64_t hash) {
      if (loan != nullptr && loan->key == key) loan = nullptr;
      Entry* const entry = table.find(key, hash);
      if (entry != nullptr) table.erase(*entry);
      size.store(table.size(), std::memory_order_relaxed);
      return entry != nullptr;
    }

    // Guards the next two. A NoSuspendScope holds it, so the compiler cannot check that.
    SpinLock lock{LockRank::user_values};
    const Loan* loan = nullptr;
    // Relaxed is enough, as no reader goes on from the size to the table.
    std::atomic<std::size_t> size{0};
    Table table;
  };

  /// A shard's slots, for prefetching with no lock. Relaxed is enough, as nothing there is read.
  struct Hint {
    void store(const typename Table::Slots& slots) noexcept {
      tags.store(slots.tags, std::memory_order_relaxed);
      entries.store(slots.entries, std::memory_order_relaxed);
      count.store(slots.count, std::memory_order_relaxed);
      salt.store(slots.salt, std::memory_order_relaxed);
    }
    [[nodiscard]] typename Table::Slots load() const noexcept {
      return {tags.load(std::memory_order_relaxed), entries.load(std::memory_order_relaxed),
              count.load(std::memory_order_relaxed), salt.load(std::memory_order_relaxed)};
    }

    std::atomic<std::uint8_t*> tags{nullptr};
    std::atomic<Entry*> entries{nullptr};
    std::atomic<std::size_t> count{0};
    std::atomic<std::uint64_t> salt{0};
  };

  struct Loan {
    Loan(Shard& shard, Entry& entry, Reservation& reservation)
        : shard(shard), reservation(reservation), key(entry.key), value(std::move(entry.value)) {
      shard.loan = this;
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      if (std::exchange(shard.loan, nullptr) != nullptr)
        shard.table.find(key, Mixed{}(key))->value = std::move(value);
    }

    Shard& shard;
    Reservation& reservation;
    const K key;
    mutable V value;
  };

  /// Under the shard's lock, after its table has changed.
  void publish(Shard& shard) noexcept {
    shard.size.store(shard.table.size(), std::memory_order_relaxed);
    Hint& hint = hints_[static_cast<std::size_t>(&shard - shards_.data())];
    if (hint.tags.load(std::memory_order_relaxed) != shard.table.slots().tags)
      hint.store(shard.table.slots());
  }

  /// Under its lock.
  [[gnu::noinline]] void grow(Shard& shard) {
    const SharedGrowth::Round round(growth_, shards_.size());
    shard.table.grow();
  }

  /// The shards fill alike, and every worker soon needs the one that is growing. Instead of waiting
  /// for each in turn, they grow those that are nearly full.
  [[gnu::noinline]] void help_to_grow() noexcept {
    constexpr std::size_t entries_per_room = 32;
    while (const std::optional<std::size_t> index = growth_.take_shard()) {
      Shard& shard = shards_[*index];
      if (!shard.lock.try_lock()) continue;
      const ScopedLock lock(shard.lock, std::adopt_lock);
      // An entry must still be being added, or a `scan` might have begun.
      if (!growth_.is_under_way() || shard.table.room() >= shard.table.size() / entries_per_room)
        continue;
      try {
        shard.table.grow();
      } catch (const std::exception&) {
        return;  // whoever fills it will hear
      }
      return publish(shard);
    }
  }

  void change(Shard& shard, FunctionRef<void(Table&)> work) {
    const ScopedLock lock(shard.lock);
    work(shard.table);
    publish(shard);
  }
  void change_all(FunctionRef<void(Table&)> work) {
    for (Shard& shard : shards_) change(shard, work);
  }

  std::vector<Shard> shards_;
  SharedGrowth growth_;
  std::vector<Hint> hints_;  // apart from the locks, whose lines are written all the time
  std::vector<std::array<std::shared_ptr<UpdateLog>, op_id<op::BitXor>>> update_logs_;
};

/// Each call takes its key's lock in the scope, and what it gives is valid until the next.
template <class K, class V, class H>
class MapPart<K, V, H>::Cursor {
 public:
  using Key = K;
  using Value = V;

  /// How far ahead to prefetch: so many visits take about as long as a line takes from memory.
  static constexpr std::size_t visits_ahead = 16;

  explicit Cursor(Pinnable& object) noexcept
      : part_(static_cast<MapPart&>(object)),
        shards_(part_.shards_.data()),
        hints_(part_.hints_.data()),
        mask_(part_.shards_.size() - 1) {}

  [[nodiscard]] MapPart& part() const noexcept { return part_; }

  /// Whether the entries are too many for the nearest caches.
  [[nodiscard]] bool is_large() const noexcept {
    return hints_->count.load(std::memory_order_relaxed) * (mask_ + 1) * sizeof(Entry) > 256 << 10;
  }

  [[nodiscard]] std::size_t num_locks() const noexcept { return mask_ + 1; }
  [[nodiscard]] std::size_t lock_of(const K& key) const { return Mixed{}(key)&mask_; }

  [[gnu::always_inline]] void prefetch(const K& key) const {
    const std::uint64_t hash = Mixed{}(key);
    hints_[hash & mask_].load().prefetch(hash);
  }

  /// Null if the key is absent.
  [[nodiscard, gnu::always_inline]] V* find(NoSuspendScope& scope, const K& key) const {
    const std::uint64_t hash = Mixed{}(key);
    Shard& shard = shards_[hash & mask_];
    scope.hold(shard.lock, [&part = part_] { part.help_to_grow(); });
    if (shard.loan != nullptr) [[unlikely]] {
      if (V* const lent = find_lent(shard, key)) return lent;
    }
    Entry* const entry = shard.table.find(key, hash);
    return entry != nullptr ? &entry->value : nullptr;
  }

  /// After `find` has given null.
  [[gnu::noinline]] V& add(K key) const {
    const std::uint64_t hash = Mixed{}(key);
    Shard& shard = shards_[hash & mask_];
    if (shard.table.room() == 0) [[unlikely]] {
      part_.grow(shard);
    }
    V& added = shard.table.add(std::move(key), hash, V{}).value;
    part_.publish(shard);
    return added;
  }

  bool erase(NoSuspendScope& scope, const K& key) const {
    const std::uint64_t hash = Mixed{}(key);
    return find(scope, key) != nullptr && shards_[hash & mask_].erase(key, hash);
  }

 private:
  /// Waits while a loop has the key reserved.
  [[gnu::noinline]] static V* find_lent(Shard& shard, K key) {
    while (shard.loan != nullptr && shard.loan->key == key) {
      if (!shard.loan->reservation.is_held) return &shard.loan->value;
      shard.loan->reservation.is_wanted = true;
      const NoSuspendScope::Pause pause;
      yield();
    }
    return nullptr;
  }

  MapPart& part_;
  Shard* const shards_;
  const Hint* const hints_;
  const std::size_t mask_;
};

}  // namespace lamellar::detail
