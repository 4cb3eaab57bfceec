#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <lamellar/hash.hpp>

namespace lamellar::detail {

/// A hash table with its entries in one array, so that a look-up is mostly one cache miss. Entries
/// move when others come or go. `H` gives 64 well mixed bits, and callers pass each key's.
template <class K, class V, class H>
class FlatTable {
 public:
  using Entry = std::pair<K, V>;

  /// Tables with different salts order their keys differently. Otherwise filling one in the order
  /// of another would pile all the keys up in one place.
  explicit FlatTable(std::uint64_t salt = 0) noexcept : multiplier_(mix(salt + 1) | 1) {}

  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// Null if the key is absent.
  V* find(const K& key, std::uint64_t hash) {
    if (size_ == 0) return nullptr;
    Slot& slot = slots_[probe(key, hash)];
    return slot ? &slot->second : nullptr;
  }

  /// Adds a key that is absent.
  V& add(K key, std::uint64_t hash, V value) {
    if (!fits(size_ + 1, slots_.size())) reserve(size_ + 1);
    Slot& slot = slots_[probe(key, hash)];
    V& added = slot.emplace(std::move(key), std::move(value)).second;
    ++size_;
    return added;
  }

  bool erase(const K& key, std::uint64_t hash) {
    if (find(key, hash) == nullptr) return false;
    // Each later entry of the cluster fills the gap, if that is no earlier than its own place.
    const std::size_t mask = slots_.size() - 1;
    std::size_t gap = probe(key, hash);
    for (std::size_t at = (gap + 1) & mask;; at = (at + 1) & mask) {
      Slot& slot = slots_[at];
      if (!slot) break;
      if (((at - home(H{}(slot->first))) & mask) < ((at - gap) & mask)) continue;
      slots_[std::exchange(gap, at)].emplace(std::move(*slot));
    }
    slots_[gap].reset();
    --size_;
    return true;
  }

  void append_keys(std::vector<K>& keys) const {
    for (const Slot& slot : slots_) {
      if (slot) keys.push_back(slot->first);
    }
  }

  /// Calls `f(key, value)` for the entries from that slot on, until it gives false. Gives the slot
  /// to go on from, or nothing at the end.
  template <class F>
  std::optional<std::size_t> scan(std::size_t from, F& f) const {
    for (std::size_t at = from; at < slots_.size(); ++at) {
      if (const Slot& slot = slots_[at]; slot && !f(slot->first, slot->second)) return at + 1;
    }
    return {};
  }

  /// Makes room for that many entries in all.
  [[gnu::noinline]] void reserve(std::size_t count) {
    if (fits(count, slots_.size())) return;
    std::size_t slots = 8;
    while (!fits(count, slots)) slots *= 2;
    std::vector<Slot> old(slots);
    old.swap(slots_);
    shift_ = std::countl_zero(slots_.size()) + 1;
    for (Slot& slot : old) {
      if (slot) slots_[probe(slot->first, H{}(slot->first))].emplace(std::move(*slot));
    }
  }

 private:
  using Slot = std::optional<Entry>;

  // While a table fits the cache, a second probe's mispredicted branch is the main cost.
  static bool fits(std::size_t count, std::size_t slots) noexcept {
    return (slots * sizeof(Slot) < std::size_t{128} << 10 ? 8 : 2) * count <= slots;
  }

  [[nodiscard]] std::size_t home(std::uint64_t hash) const noexcept {
    return hash * multiplier_ >> shift_;
  }

  /// The key's slot, or the empty one where it would go.
  [[nodiscard]] std::size_t probe(const K& key, std::uint64_t hash) const {
    for (std::size_t at = home(hash);; at = (at + 1) & (slots_.size() - 1)) {
      if (const Slot& slot = slots_[at]; !slot || slot->first == key) return at;
    }
  }

  std::vector<Slot> slots_;
  std::size_t size_ = 0;
  std::uint64_t multiplier_;
  int shift_ = 0;
};

}  // namespace lamellar::detail
