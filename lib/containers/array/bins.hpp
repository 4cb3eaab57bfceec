#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

#include <lamellar/detail/support/checks.hpp>

#include "lib/containers/array/bucketing.hpp"

namespace lamellar::detail {

/// Lists of offsets, and perhaps of their origins, side by side in memory that the caller owns.
/// Together they hold fewer than 2^31.
template <class Offset, Origins Kept>
class Bins {
 public:
  struct Entry {
    std::size_t bin;
    std::size_t offset;
    std::uint32_t origin;
  };

  /// The words that so many bins take.
  static std::size_t words_for(std::size_t count, std::size_t capacity) noexcept {
    return count * (1 + stride_for(capacity) * entry_size / sizeof(std::uint64_t));
  }

  Bins(std::size_t count, std::size_t capacity, void* memory) noexcept
      : cursors_(static_cast<Cursor*>(memory)),
        offsets_(reinterpret_cast<Offset*>(cursors_ + count)),
        origins_(reinterpret_cast<std::uint32_t*>(offsets_ + count * stride_for(capacity))),
        capacity_(capacity),
        least_room_(capacity >= 4 * group ? group : 1) {
    LAMELLAR_ASSERT(count * stride_for(capacity) >> 31 == 0);
    for (std::size_t bin = 0, first = 0; bin < count; ++bin, first += stride_for(capacity))
      cursors_[bin] = {(capacity - least_room_ - 1) << 32 | first};
  }

  /// Adds `entry_at(i)` for each `i` below `count`. `empty(bin)` must `take` a bin that is nearly
  /// full.
  template <class EntryAt, std::invocable<std::size_t> Empty>
  [[gnu::always_inline]] void add(std::size_t count, EntryAt entry_at, Empty empty) {
    const std::size_t grouped = least_room_ == group ? count / group * group : 0;
    add_in_groups<group>({0, grouped}, entry_at, empty);
    add_in_groups<1>({grouped, count}, entry_at, empty);
  }

  /// Has `fill(offsets, origins)` add to a bin and say how many, and gives the room that is left.
  template <std::invocable<Offset*, std::uint32_t*> Fill>
  std::size_t append(std::size_t bin, Fill fill) {
    Cursor& cursor = cursors_[bin];
    cursor.advance(
        fill(offsets_ + cursor.next(), Kept == Origins::kept ? origins_ + cursor.next() : nullptr));
    return room(bin);
  }

  [[nodiscard]] bool is_empty(std::size_t bin) const noexcept { return room(bin) == capacity_; }

  /// Empties a bin. What it held stays valid until more is added.
  Bucket take(std::size_t bin) noexcept {
    const std::size_t count = capacity_ - room(bin);
    cursors_[bin].advance(-count);
    const std::size_t first = cursors_[bin].next();
    return {
        .owner = bin,
        .offsets = {reinterpret_cast<const std::byte*>(offsets_ + first), count, sizeof(Offset)},
        .origins = Kept == Origins::kept ? std::span(origins_ + first, count)
                                         : std::span<std::uint32_t>()};
  }

 private:
  /// The low half is a bin's next slot, and the high half is negative once one more entry would
  /// leave less than `least_room_`. One addition moves both.
  struct Cursor {
    [[nodiscard]] std::uint32_t next() const noexcept { return static_cast<std::uint32_t>(word); }
    [[nodiscard]] std::int64_t spare() const noexcept {
      return static_cast<std::int64_t>(word) >> 32;
    }
    void advance(std::uint64_t count) noexcept { word += count - (count << 32); }

    std::uint64_t word;
  };

  static constexpr std::size_t group = 8;
  static constexpr std::size_t entry_size =
      sizeof(Offset) + (Kept == Origins::kept ? sizeof(std::uint32_t) : 0);

  /// An odd multiple of 16, as bins that fill alike would otherwise share a set of the cache.
  static std::size_t stride_for(std::size_t capacity) noexcept {
    return ((capacity + 15) / 16 | 1) * 16;
  }

  [[nodiscard]] std::size_t room(std::size_t bin) const noexcept {
    return least_room_ + 1 + static_cast<std::size_t>(cursors_[bin].spare());
  }

  // Several slots are found before any is written, or each look at a cursor would wait to learn
  // where the write before it goes.
  template <std::size_t Group, class EntryAt, class Empty>
  [[gnu::always_inline]] void add_in_groups(Slice positions, EntryAt entry_at, Empty empty) {
    Cursor* const cursors = cursors_;
    Offset* const offsets = offsets_;
    std::uint32_t* const origins = origins_;
    for (std::size_t first = positions.begin; first < positions.end; first += Group) {
      std::array<Cursor, Group> slots{};
      for (std::size_t i = 0; i < Group; ++i) {
        Cursor& cursor = cursors[entry_at(first + i).bin];
        slots[i] = cursor;
        cursor.advance(1);
      }
      Cursor any{0};
      for (std::size_t i = 0; i < Group; ++i) {
        const Entry entry = entry_at(first + i);
        offsets[slots[i].next()] = static_cast<Offset>(entry.offset);
        if constexpr (Kept == Origins::kept) origins[slots[i].next()] = entry.origin;
        any.word |= slots[i].word;
      }
      // Many bins outgrow the cache. One look ahead in a group is enough to reach most lines.
      prefetch_to_write(reinterpret_cast<const std::byte*>(offsets + slots[0].next()) + 64);
      if (any.spare() >= 0) [[likely]] {
        continue;
      }
      for (std::size_t i = 0; i < Group; ++i) {
        const std::size_t bin = entry_at(first + i).bin;
        if (room(bin) < least_room_) empty(bin);
      }
    }
  }

  Cursor* const cursors_;
  Offset* const offsets_;
  std::uint32_t* const origins_;
  const std::size_t capacity_;
  const std::size_t least_room_;
};

}  // namespace lamellar::detail
