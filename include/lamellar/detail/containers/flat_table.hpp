#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <lamellar/detail/memory/pages.hpp>
#include <lamellar/detail/support/wire.hpp>
#include <lamellar/op.hpp>

namespace lamellar::detail {

/// Another odd number each time, in every process.
LAMELLAR_EXPORT std::uint64_t new_salt() noexcept;

/// How full a large table gets before it grows. A value is the number of entries for each free
/// slot.
enum class MaxLoad : std::uint8_t { two_thirds = 2, four_fifths = 4 };

/// A hash table with linear probing. Each slot has a tag of one byte, with seven bits of its key's
/// hash, and a probe compares eight tags at once. `H` gives 64 well mixed bits, and callers pass
/// each key's. Entries move only when one is added, or the table is resized.
///
/// It may have any number of slots, so it grows by half, and once large is by default from half to
/// 80% full. Growing keeps the entries in order, which lets it free the old slots as it fills the
/// new.
template <class K, class V, class H>
class FlatTable {
  static_assert(std::endian::native == std::endian::little);

 public:
  struct Entry {
    K key;
    [[no_unique_address]] V value;
  };

  /// Says where a key's probe begins.
  struct Slots {
    [[nodiscard]] std::size_t home(std::uint64_t hash) const noexcept {
      const std::uint64_t salted = hash * salt;
      return static_cast<std::size_t>(Uint128{salted} * count >> 64);
    }

    /// Asks for the first window's tags and entries, or as many of those as three lines hold: in a
    /// full table many keys lie several slots from home. Harmless on memory that is gone.
    [[gnu::always_inline]] void prefetch(std::uint64_t hash) const noexcept {
      constexpr std::size_t line = 64;
      constexpr std::size_t reach = std::min(window_size * sizeof(Entry) + line, 3 * line);
      const auto ask = [](const void* base, std::size_t offset) {
        const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + offset;
        prefetch_to_read(reinterpret_cast<const void*>(address));  // NOLINT(*-no-int-to-ptr)
      };
      const std::size_t at = home(hash);
      ask(tags, at);
      for (std::size_t past = 0; past < reach; past += line)
        ask(entries, at * sizeof(Entry) + past);
    }

    std::uint8_t* tags;
    Entry* entries;
    std::size_t count;
    /// Gives each table an order of its own. Otherwise filling one in the order of another would
    /// pile all the keys up in one place.
    std::uint64_t salt;
  };

  FlatTable() = default;
  FlatTable(const FlatTable&) = delete;
  FlatTable& operator=(const FlatTable&) = delete;
  ~FlatTable() {
    if constexpr (!std::is_trivially_destructible_v<Entry>) {
      for (std::size_t at = 0; at < state_.slots.count; ++at) {
        if (is_full(at)) std::destroy_at(state_.slots.entries + at);
      }
    }
  }

  void swap(FlatTable& other) noexcept { std::swap(state_, other.state_); }

  /// Holds from the next resizing on. It is not swapped.
  void set_max_load(MaxLoad load) noexcept { max_load_ = load; }

  [[nodiscard]] std::size_t size() const noexcept { return state_.size; }
  [[nodiscard]] const Slots& slots() const noexcept { return state_.slots; }

  /// Null if the key is absent.
  [[nodiscard, gnu::always_inline]] Entry* find(const K& key, std::uint64_t hash) const {
    const Slots& slots = state_.slots;
    for (std::size_t at = slots.home(hash);; at = next_window(at)) {
      const std::uint64_t tags = window(at);
      for (std::uint64_t same = zero_bytes(tags ^ tag_of(hash) * low_bits); same != 0;
           same &= same - 1) {
        Entry* const entry = slots.entries + at + first_byte(same);
        if (entry->key == key) [[likely]] {
          return entry;
        }
      }
      if (zero_bytes(tags) != 0) return nullptr;
    }
  }

  /// Adds a key that is absent.
  Entry& add(K key, std::uint64_t hash, V value) {
    if (state_.room == 0) [[unlikely]] {
      grow();
    }
    return state_.slots.entries[place(hash, std::move(key), std::move(value), false)];
  }

  /// How many entries can be added before it grows.
  [[nodiscard]] std::size_t room() const noexcept { return state_.room; }

  /// Does now what it would do once that room is used up.
  void grow() {
    const std::size_t full = state_.size + state_.room;
    resize(std::max(full + full / 2 + 6, state_.reserved + full / 8));
  }

  void erase(Entry& entry) noexcept {
    std::destroy_at(&entry);
    state_.slots.tags[&entry - state_.slots.entries] = erased_tag;
    --state_.size;
    ++state_.erased;
  }

  /// Makes room for that many entries in all, and keeps it until `shrink_to_fit`.
  void reserve(std::size_t count) {
    if (count > state_.size + state_.room) resize(count);
    state_.reserved = std::max(state_.reserved, count);
  }

  void shrink_to_fit() {
    state_.reserved = 0;
    if (state_.slots.count > slots_for(state_.size)) resize(state_.size);
  }

  /// Shrinks it if it is mostly empty.
  void trim() {
    const std::size_t enough = std::max(state_.size + state_.size / 2, state_.reserved);
    if (state_.slots.count > 2 * slots_for(enough)) resize(enough);
  }

  /// Calls `f(key, value)` for the entries from that slot on, until it gives false. Gives the slot
  /// to go on from, or nothing at the end.
  template <class F>
  std::optional<std::size_t> scan(std::size_t from, F& f) const {
    for (std::size_t at = from; at < state_.slots.count; ++at) {
      const Entry* const entry = state_.slots.entries + at;
      if (is_full(at) && !f(entry->key, entry->value)) return at + 1;
    }
    return {};
  }

  // For a loop during which the table may change. An entry keeps its mark when it moves.

  void mark_all() {
    state_.marks.assign(state_.slots.count, true);
    state_.first_marked = 0;
  }
  void unmark_all() noexcept { state_.marks = std::vector<bool>(); }

  /// Takes the mark off one entry, and gives that; null if none has one.
  Entry* take_marked() noexcept {
    while (state_.first_marked < state_.marks.size()) {
      const std::size_t at = state_.first_marked++;
      if (is_full(at) && state_.marks[at]) return state_.slots.entries + at;
    }
    return nullptr;
  }

 private:
  // A slot that was never used has the tag 0, and a full one has the high bit.
  static constexpr std::uint8_t erased_tag = 1;
  static constexpr std::uint64_t low_bits = 0x0101010101010101;
  static constexpr std::uint64_t high_bits = low_bits << 7;
  static constexpr std::size_t window_size = 8;
  static inline constinit std::uint8_t no_tags[window_size]{};

  struct State {
    Slots slots{no_tags, nullptr, 0, new_salt()};
    std::size_t size = 0;
    /// For more entries. Erasing gives none back, or a table from which the entries at one end
    /// are erased could overfill the other.
    std::size_t room = 0;
    std::size_t reserved = 0;
    std::size_t erased = 0;  ///< Under this salt.
    std::vector<bool> marks;
    std::size_t first_marked = 0;
    Pages tag_pages;
    Pages entry_pages;
  };

  /// A small table is kept emptier, as its probes cost only their mispredicted branches.
  [[nodiscard]] std::size_t slots_for(std::size_t entries) const noexcept {
    constexpr std::size_t cheap_slots = (32 << 10) / sizeof(Entry);
    const std::size_t free = entries / static_cast<std::size_t>(max_load_);
    return entries == 0 ? 0 : entries + std::max(free, std::min(2 * entries, cheap_slots)) + 2;
  }
  static std::uint8_t tag_of(std::uint64_t hash) noexcept {
    return static_cast<std::uint8_t>(hash >> 24 | 0x80);
  }
  /// The high bits of the bytes that are 0, and perhaps of a 1 that follows such a byte.
  static std::uint64_t zero_bytes(std::uint64_t word) noexcept {
    return (word - low_bits) & ~word & high_bits;
  }
  static std::size_t first_byte(std::uint64_t bits) noexcept {
    return static_cast<unsigned>(__builtin_ctzll(bits)) / 8;
  }

  [[nodiscard]] bool is_full(std::size_t at) const noexcept {
    return state_.slots.tags[at] > erased_tag;
  }
  /// Past the last slot the tags read as erased.
  [[nodiscard]] std::uint64_t window(std::size_t at) const noexcept {
    std::uint64_t tags = 0;
    std::memcpy(&tags, state_.slots.tags + at, sizeof tags);
    return tags;
  }
  [[nodiscard]] std::size_t next_window(std::size_t at) const noexcept {
    return at + window_size < state_.slots.count ? at + window_size : 0;
  }

  [[gnu::always_inline]] std::size_t place(std::uint64_t hash, K&& key, V&& value, bool is_marked) {
    const Slots slots = state_.slots;
    // By bytes, as a wide load would wait for the store of the tag before.
    std::size_t at = slots.home(hash);
    while (is_full(at)) at = at + 1 < slots.count ? at + 1 : 0;
    new (slots.entries + at) Entry{std::move(key), std::move(value)};
    slots.tags[at] = tag_of(hash);
    if (!state_.marks.empty()) state_.marks[at] = is_marked;
    ++state_.size;
    --state_.room;
    return at;
  }

  /// Leaves room for that many entries in all.
  [[gnu::noinline]] void resize(std::size_t entries) {
    State other;
    if (entries != 0) {
      const std::size_t count = slots_for(std::min(entries, ~std::size_t{0} / 2));
      other.entry_pages = Pages(count, sizeof(Entry));
      other.tag_pages = Pages(count + window_size, 1);
      other.slots.tags = other.tag_pages.template as<std::uint8_t>().data();
      other.slots.entries = other.entry_pages.template as<Entry>().data();
      other.slots.count = count;
      std::fill_n(other.slots.tags + count, window_size, erased_tag);
      if (!state_.marks.empty()) other.marks.resize(count);
    }
    // What is left after much erasing may lie close together, so it is dealt anew.
    if (state_.erased <= state_.size / 32) {
      other.slots.salt = state_.slots.salt;
      other.erased = state_.erased;
    }
    other.room = entries;
    other.reserved = state_.reserved;
    std::swap(state_, other);
    move_from(other);
  }

  void move_from(State& old) noexcept {
    constexpr std::size_t at_once = 4096;
    for (std::size_t first = 0; first < old.slots.count; first += at_once) {
      for (std::size_t at = first; at < std::min(first + at_once, old.slots.count); ++at) {
        if (old.slots.tags[at] <= erased_tag) continue;
        Entry& entry = old.slots.entries[at];
        const bool is_marked = !old.marks.empty() && at >= old.first_marked && old.marks[at];
        place(H{}(entry.key), std::move(entry.key), std::move(entry.value), is_marked);
        std::destroy_at(&entry);
      }
      old.entry_pages.discard(first * sizeof(Entry));
    }
  }

  State state_;
  MaxLoad max_load_ = MaxLoad::four_fifths;
};

}  // namespace lamellar::detail
