#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/combining_cache.hpp>
#include <lamellar/detail/messaging/update_log.hpp>
#include <lamellar/detail/support/codec.hpp>

namespace lamellar::detail {

template <class K, class V>
inline constexpr bool combines_types =
    std::semiregular<K> && std::semiregular<V> && sizeof(K) + sizeof(V) < 256;

/// A value that owns much memory would make a cache large.
template <class T>
bool is_short([[maybe_unused]] const T& value) {
  constexpr std::size_t most = 256;
  if constexpr (std::is_trivially_destructible_v<T>) {
    return true;
  } else if constexpr (FlatContainer<T>) {
    return std::ranges::size(value) * sizeof(typename T::value_type) <= most;
  } else {
    std::vector<Pinnable*> handles;
    Writer measure(handles);
    encode(measure, value);
    return measure.size() <= most;
  }
}

/// Passes updates of a map through a CombiningCache. `send(key, value)` takes those that leave it.
template <class Part, class V, class Op, class Send>
class CombiningLog final : public UpdateLog {
  using K = typename Part::Key;
  using Cache = CombiningCache<K, V, Op, typename Part::Mixed>;
  using Update = typename Cache::Update;

 public:
  /// It leaves late, and its cache grows with the number of updates.
  CombiningLog(Part& part, Send send)
      : UpdateLog(part.team_state(), part, length, Leaves::late), send_(send) {}

  /// It leaves promptly, and its cache suits about that many keys.
  CombiningLog(Part& part, Send send, std::size_t keys)
      : UpdateLog(part.team_state(), part, length, Leaves::promptly),
        send_(send),
        least_slots_(std::clamp(std::bit_ceil(4 * keys), 2 * length, Cache::most_slots)),
        most_slots_(least_slots_) {}

  [[gnu::always_inline]] static void add(LogCursor& cursor, const K& key, const V& value) {
    cursor.append<Update>([&](Update& update) {
      update.key = key;
      update.value = value;
    });
  }

 private:
  static constexpr std::size_t length = Cache::most_at_once;

  Room room() noexcept override { return {std::as_writable_bytes(std::span(log_)), nullptr}; }

  void pass_on(std::size_t first, std::size_t logs_so_far) override {
    // Emptying the cache must cost no more than the updates that it was made for.
    if (cache_.size() < most_slots_ && logs_so_far * length >= 4 * cache_.size()) {
      cache_.drain(send_);
      cache_ =
          Cache(std::clamp(std::bit_floor(2 * logs_so_far * length), least_slots_, most_slots_));
    }
    cache_.add(std::span(log_).subspan(first), send_);
  }

  void send_all(std::size_t first, std::size_t end) override {
    for (std::size_t i = first; i < end; ++i) {
      const Update update = std::move(log_[i]);
      send_(update.key, update.value);
    }
    cache_.drain(send_);
  }

  const Send send_;
  const std::size_t least_slots_ = 2 * length;
  const std::size_t most_slots_ = Cache::most_slots;
  std::array<Update, length> log_;
  Cache cache_;
};

}  // namespace lamellar::detail
