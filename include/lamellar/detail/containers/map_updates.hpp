#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <memory>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/map_part.hpp>
#include <lamellar/detail/containers/visit.hpp>
#include <lamellar/detail/support/swap_if.hpp>

// A HashMap's `post` of an operation, and the combining of those on their sender.
namespace lamellar::detail {

template <class Op, class V>
concept CombinesValues = op_id<Op> != 0 && Folds<Op, V>;

template <class Part, class Op>
class MapUpdates final : public Combiner {
  using K = typename Part::Key;
  using V = typename Part::Value;

 public:
  explicit MapUpdates(Part& part) : Combiner(part.team_state(), part), part_(part) {}

  [[gnu::always_inline]] static void post(Part& part, const K& key, const V& value) {
    Part::check_key(key);
    if constexpr (std::semiregular<K> && std::semiregular<V> && sizeof(Slot) <= 256) {
      if (const std::size_t thread = current_thread_index;
          thread != users_thread && is_short(key) && is_short(value)) [[likely]] {
        NoSuspendScope::check_send();
        std::unique_ptr<Combiner>& own = part.combiner(thread, op_id<Op>);
        if (!own) [[unlikely]] {
          own = std::make_unique<MapUpdates>(part);
        }
        return static_cast<MapUpdates&>(*own).add(key, value);
      }
    }
    send(part, key, value);
  }

 private:
  struct Apply {
    void operator()(Part& /*part*/, const K& /*key*/, V& value, bool is_new, V&& given) const {
      value = is_new ? std::move(given) : Op{}(value, given);
    }
  };

  struct Update {
    K key;
    V value;
  };

  struct Slot {
    Update update;
    /// Rises with each hit and falls with each miss, so that rare keys pass a common one by. It is
    /// 0 for an empty slot.
    std::uint8_t weight;
  };

  /// Long strings and vectors would make the cache large.
  template <class T>
  static bool is_short([[maybe_unused]] const T& part) {
    if constexpr (std::ranges::sized_range<T>) {
      return std::ranges::size(part) * sizeof(std::ranges::range_value_t<T>) <= 256;
    } else {
      return true;
    }
  }

  [[gnu::always_inline]] static void send(Part& part, const K& key, const V& value) {
    OwnVisit<Part, Apply, void, V>::post(part, part.owner(key), key, Apply{}, value);
  }

  [[gnu::always_inline]] void add(const K& key, const V& value) {
    append([&](std::size_t at) {
      log_[at].key = key;
      log_[at].value = value;
    });
  }

  void combine(std::size_t first, std::size_t logs_so_far) override {
    // Emptying the cache must cost no more than the updates that it was made for.
    constexpr std::size_t most_slots = std::bit_floor((std::size_t{1} << 20) / sizeof(Slot));
    if (cache_.size() < most_slots && logs_so_far * log_size >= 4 * cache_.size()) {
      send_all(0, 0);
      cache_.resize(std::min(most_slots, std::bit_floor(2 * logs_so_far * log_size)));
    }
    Slot* const cache = cache_.data();
    const std::size_t mask = cache_.size() - 1;
    constexpr std::size_t ahead = 16;
    std::array<std::uint32_t, log_size + ahead> places{};
    for (std::size_t i = first; i < log_size; ++i) {
      places[i] = static_cast<std::uint32_t>(typename Part::Mixed{}(log_[i].key) & mask);
    }
    // For numbers this has no branch, as none could be foreseen.
    constexpr std::array<std::array<std::uint8_t, 5>, 2> next_weight{
        {{1, 1, 1, 2, 3}, {0, 2, 3, 4, 4}}};
    std::array<std::uint16_t, log_size> leaving;  // NOLINT(*-member-init): filled below
    std::size_t count = 0;
    for (std::size_t i = first; i < log_size; ++i) {
      __builtin_prefetch(cache + places[i + ahead]);
      Update& update = log_[i];
      Slot& slot = cache[places[i]];
      const unsigned weight = slot.weight;
      const unsigned is_used = weight != 0 ? 1 : 0;
      const unsigned hits = is_used & (slot.update.key == update.key ? 1 : 0);
      const bool stays = (hits | (weight <= 1 ? 1 : 0)) != 0;
      if (std::integral<V> || hits != 0) {
        V combined = Op{}(slot.update.value, update.value);
        swap_if(hits != 0, update.value, combined);
      }
      swap_if(stays, slot.update.key, update.key);
      swap_if(stays, slot.update.value, update.value);
      slot.weight = next_weight[hits][weight];
      leaving[count] = static_cast<std::uint16_t>(i);
      count += is_used - hits;
    }
    for (const std::size_t i : std::span(leaving).first(count))
      send(part_, log_[i].key, log_[i].value);
  }

  void send_all(std::size_t first, std::size_t end) override {
    for (std::size_t i = first; i < end; ++i) {
      const Update update = std::move(log_[i]);
      send(part_, update.key, update.value);
    }
    for (const Slot& slot : std::exchange(cache_, {})) {
      if (slot.weight != 0) send(part_, slot.update.key, slot.update.value);
    }
  }

  Part& part_;
  std::array<Update, log_size> log_;
  std::vector<Slot> cache_;
};

}  // namespace lamellar::detail
