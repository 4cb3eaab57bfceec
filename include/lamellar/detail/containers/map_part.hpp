#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/flat_table.hpp>
#include <lamellar/detail/objects/creation.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>

namespace lamellar::detail {

/// How many locks one PE's entries are divided among; a power of two.
LAMELLAR_EXPORT std::size_t count_shards(const TeamState& team);

/// Another number each time, in every process.
LAMELLAR_EXPORT std::uint64_t new_salt() noexcept;

[[noreturn]] LAMELLAR_EXPORT void throw_unequal_key();

/// What a MapPart has whatever its types.
class MapBase : public Object {
 public:
  std::atomic<bool> is_in_whole_call{false};
};

/// Throws Error inside a `for_each` on it, where an entry is out on loan.
LAMELLAR_EXPORT void require_outside_loops(const MapBase& map);

/// Collective. Once no work is left on the team, every member calls `begin`, and then every member
/// `work`; what either throws on one is thrown on all. Gives the sum of what `work` gave.
LAMELLAR_EXPORT std::uint64_t between_visits(MapBase& map, Call call, FunctionRef<void()> begin,
                                             FunctionRef<std::uint64_t()> work);

/// Serves messages and waits for credit, as the sends of a NoSuspendScope scope would have.
LAMELLAR_EXPORT void catch_up(const TeamState& team);

/// One PE's entries of a HashMap.
template <class K, class V, class H>
class MapPart final : public MapBase {
 public:
  using Key = K;
  using Value = V;

  struct Mixed {
    std::uint64_t operator()(const K& key) const {
      return std::same_as<H, Hash<K>> ? H{}(key) : mix(H{}(key));
    }
  };

  /// A key's place, to be used while the scope that found it lasts.
  class Spot;

  explicit MapPart(const TeamState& team) : shards_(count_shards(team)) { clear(); }

  /// The hash's high half chooses the member, and its low bits the shard.
  [[nodiscard]] Pe owner(const K& key) const {
    return (Mixed{}(key) >> 32) * team_state().size >> 32;
  }

  [[gnu::always_inline]] Spot lock(NoSuspendScope& scope, const K& key) {
    const std::uint64_t hash = Mixed{}(key);
    Shard& shard = shards_[hash & (shards_.size() - 1)];
    scope.hold(shard.lock);
    return {shard, hash};
  }

  /// The same for a key that is to be sent. Throws Error for one that could never be found again.
  [[nodiscard, gnu::always_inline]] Pe checked_owner(const K& key) const {
    if constexpr (!std::integral<K> && !is_instance<K, std::basic_string>) {
      if (!(key == key)) throw_unequal_key();  // NOLINT(misc-redundant-expression)
    }
    return owner(key);
  }

  /// Takes no lock, as the caller may hold one.
  [[nodiscard]] std::size_t size() const {
    std::size_t size = 0;
    for (const Shard& shard : shards_) size += shard.size.load(std::memory_order_relaxed);
    return size;
  }

  [[nodiscard]] std::vector<K> keys() {
    std::vector<K> keys;
    keys.reserve(size());
    for (Shard& shard : shards_) {
      const ScopedLock lock(shard.lock);
      shard.table.append_keys(keys);
    }
    return keys;
  }

  /// Calls `f(key, value)` for each entry under its lock, and `pause()` with no lock held whenever
  /// `f` gives false.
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

  /// Removes all entries, and makes room for about that many.
  void clear(std::size_t room = 0) {
    for (Shard& shard : shards_) {
      Table old(new_salt());
      old.reserve(room / shards_.size());
      const ScopedLock lock(shard.lock);
      std::swap(shard.table, old);
      shard.publish_size();
    }
  }

  /// Calls `f(key, value)` if the key is present, and erases it if that gives true. The lock is let
  /// go while `f` waits, so the value is moved to where no other entry can displace it.
  template <class F>
  bool lend(const K& key, F& f) {
    NoSuspendScope scope(NoSuspendScope::Allows::waits);
    const Spot spot = lock(scope, key);
    V* const stored = spot.find(key);
    if (stored == nullptr) return false;
    const Loan loan(spot, key, *stored);
    return f(key, loan.value) && spot.shard_.loan == &loan && spot.erase(key);
  }

 private:
  using Table = FlatTable<K, V, Mixed>;
  struct Loan;

  struct alignas(64) Shard {
    void publish_size() noexcept { size.store(table.size(), std::memory_order_relaxed); }

    // Guards the next two. A NoSuspendScope holds it, so the compiler cannot check that.
    SpinLock lock{LockRank::user_values};
    const Loan* loan = nullptr;
    Table table;
    // Relaxed is enough, as no reader goes on from the size to the table.
    std::atomic<std::size_t> size{0};
  };

  struct Loan {
    Loan(const Spot& spot, const K& key, V& stored)
        : spot(spot), key(key), value(std::move(stored)) {
      spot.shard_.loan = this;
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      if (std::exchange(spot.shard_.loan, nullptr) != nullptr) *spot.find(key) = std::move(value);
    }

    const Spot& spot;
    const K& key;
    mutable V value;
  };

  std::vector<Shard> shards_;
};

template <class K, class V, class H>
class MapPart<K, V, H>::Spot {
 public:
  Spot(Shard& shard, std::uint64_t hash) noexcept : shard_(shard), hash_(hash) {}

  /// Null if the key is absent.
  [[nodiscard, gnu::always_inline]] V* find(const K& key) const {
    return is_lent(key) ? &shard_.loan->value : shard_.table.find(key, hash_);
  }

  V& add(K key) const {
    V& added = shard_.table.add(std::move(key), hash_, V{});
    shard_.publish_size();
    return added;
  }

  bool erase(const K& key) const {
    if (is_lent(key)) shard_.loan = nullptr;
    const bool was_present = shard_.table.erase(key, hash_);
    shard_.publish_size();
    return was_present;
  }

 private:
  friend MapPart;

  [[nodiscard]] bool is_lent(const K& key) const {
    return shard_.loan != nullptr && shard_.loan->key == key;
  }

  Shard& shard_;
  std::uint64_t hash_;
};

}  // namespace lamellar::detail
