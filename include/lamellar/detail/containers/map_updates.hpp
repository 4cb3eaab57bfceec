#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/map_part.hpp>
#include <lamellar/detail/containers/visit.hpp>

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
    std::array<std::uint32_t, log_size> places;  // NOLINT(*-member-init): filled at once
    for (std::size_t i = first; i < log_size; ++i) {
      places[i] = static_cast<std::uint32_t>(typename Part::Mixed{}(log_[i].key) & mask);
      __builtin_prefetch(cache + places[i]);
    }
    for (std::size_t i = first; i < log_size; ++i) {
      constexpr std::uint8_t most_weight = 4;
      Update& update = log_[i];
      Slot& slot = cache[places[i]];
      if (slot.weight != 0 && slot.update.key == update.key) {
        slot.update.value = Op{}(slot.update.value, update.value);
        slot.weight += slot.weight < most_weight ? 1 : 0;
      } else if (slot.weight == 0) {
        slot = {std::move(update), 1};
      } else {
        if (slot.weight == 1) {
          std::swap(slot.update, update);
        } else {
          --slot.weight;
        }
        send(part_, update.key, update.value);
      }
    }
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
