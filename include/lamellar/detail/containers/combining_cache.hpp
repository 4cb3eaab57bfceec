#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <lamellar/detail/support/swap_if.hpp>

namespace lamellar::detail {

/// A cache in which common keys stay, while `Op` combines the values of their updates. `H` gives 64
/// well mixed bits.
template <class K, class V, class Op, class H>
class CombiningCache {
 public:
  struct Update {
    K key;
    V value;
  };

  static constexpr std::size_t most_at_once = 512;
  static constexpr std::size_t most_slots = std::bit_floor((std::size_t{1} << 20) / sizeof(Update));

  CombiningCache() = default;
  /// `slots` is a power of two, and at least 2.
  explicit CombiningCache(std::size_t slots) : slots_(slots), weights_(slots) {
    // No empty slot then has a key that could be looked for there.
    if constexpr (has_word_keys) slots_.front().key = K{1};
  }

  [[nodiscard]] std::size_t size() const noexcept { return slots_.size(); }

  /// Takes up to `most_at_once` updates, and calls `leave(key, value)` with those that find no room
  /// or lose theirs.
  template <std::invocable<const K&, const V&> Leave>
  void add(std::span<Update> updates, const Leave& leave) {
    const std::size_t misses =
        is_unforeseeable_ ? add_in_passes(updates, leave) : add_in_turn(updates, leave);
    is_unforeseeable_ = has_word_keys && misses > updates.size() / 16;
  }

  /// Calls `leave` with all that it holds, and frees its slots.
  template <std::invocable<const K&, const V&> Leave>
  void drain(const Leave& leave) {
    const CombiningCache old = std::exchange(*this, {});
    for (std::size_t place = 0; place < old.size(); ++place) {
      if (old.weights_[place] != Weight::empty)
        leave(old.slots_[place].key, old.slots_[place].value);
    }
  }

 private:
  static constexpr bool has_word_keys = std::integral<K> && sizeof(K) <= sizeof(std::uint64_t);

  /// Is raised by a hit and falls with each miss, so that rare keys pass a common one by.
  enum class Weight : std::uint8_t { empty = 0, least = 1, after_hit = 3 };

  /// What a loop keeps in registers.
  struct Slots {
    [[nodiscard]] std::size_t place_of(const K& key) const {
      if constexpr (has_word_keys) {
        return static_cast<std::uint64_t>(key) * 0x9e3779b97f4a7c15 >> shift;
      } else {
        return H{}(key) >> shift;
      }
    }

    [[nodiscard]] bool holds(std::size_t place, const K& key) const {
      return (has_word_keys || weights[place] != Weight::empty) && updates[place].key == key;
    }

    void combine(std::size_t place, const V& value) const {
      updates[place].value = Op{}(updates[place].value, value);
      weights[place] = Weight::after_hit;
    }

    /// The update takes the slot if that has no weight to spare. The loser leaves.
    [[gnu::always_inline]] void contend(std::size_t place, Update& update,
                                        const auto& leave) const {
      const Weight weight = weights[place];
      swap_if(weight <= Weight::least, updates[place].key, update.key);
      swap_if(weight <= Weight::least, updates[place].value, update.value);
      weights[place] = static_cast<Weight>(std::max(static_cast<int>(weight) - 1, 1));
      if (weight != Weight::empty) leave(update.key, update.value);
    }

    Update* updates;
    Weight* weights;
    int shift;
  };

  Slots slots() noexcept {
    return {slots_.data(), weights_.data(), std::countl_zero(std::uint64_t{size()}) + 1};
  }

  // These two give the number of misses.

  [[gnu::noinline]] std::size_t add_in_turn(std::span<Update> updates, const auto& leave) {
    const Slots cache = slots();
    std::size_t misses = 0;
    for (Update& update : updates) {
      if (const std::size_t place = cache.place_of(update.key); cache.holds(place, update.key))
          [[likely]] {
        cache.combine(place, update.value);
      } else {
        ++misses;
        cache.contend(place, update, leave);
      }
    }
    return misses;
  }

  /// Has no branch on whether an update hits.
  [[gnu::noinline]] std::size_t add_in_passes(std::span<Update> updates, const auto& leave) {
    const Slots cache = slots();
    // NOLINTBEGIN(*-member-init): filled as used
    std::array<std::uint32_t, most_at_once> places;
    std::array<std::uint32_t, most_at_once> hits;
    std::array<std::uint32_t, most_at_once> misses;
    // NOLINTEND(*-member-init)
    const std::size_t count = updates.size();
    for (std::size_t i = 0; i < count; ++i) {
      places[i] = static_cast<std::uint32_t>(cache.place_of(updates[i].key));
      __builtin_prefetch(cache.updates + places[i]);
    }
    std::uint32_t* hit = hits.data();
    std::uint32_t* miss = misses.data();
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t is_held = cache.holds(places[i], updates[i].key) ? 1 : 0;
      *hit = static_cast<std::uint32_t>(i);
      *miss = static_cast<std::uint32_t>(i);
      hit += is_held;
      miss += 1 - is_held;
    }
    for (const std::size_t i : std::span(hits.data(), hit))
      cache.combine(places[i], updates[i].value);
    // A common key soon gets another chance.
    const std::span missed(misses.data(), miss);
    const std::size_t contenders = (missed.size() + 1) / 2;
    for (const std::size_t i : missed.first(contenders))
      cache.contend(places[i], updates[i], leave);
    for (const std::size_t i : missed.subspan(contenders)) leave(updates[i].key, updates[i].value);
    return missed.size();
  }

  std::vector<Update> slots_;
  std::vector<Weight> weights_;
  bool is_unforeseeable_ = false;  // whether the next update will hit
};

}  // namespace lamellar::detail
