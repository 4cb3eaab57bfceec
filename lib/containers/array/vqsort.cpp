#include "lib/containers/array/vqsort.hpp"

#include <hwy/contrib/sort/vqsort.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <type_traits>
#include <vector>

#include <lamellar/detail/memory/pages.hpp>
#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/wire.hpp>

namespace lamellar::detail {
namespace {

template <class Key>
void quicksort(std::span<Key> keys) {
  static thread_local const hwy::Sorter sorter;
  sorter(keys.data(), keys.size(), hwy::SortAscending());
}

bool uses_avx512() {
  const std::int64_t targets = hwy::SupportedTargets();
  // Asking resets Highway's choice, even to a target that the program has disabled.
  hwy::GetChosenTarget().Update(targets);
  return (targets & HWY_AVX3) != 0;
}

/// Most keys are in place or one off, and those need no branch.
template <class Key>
void insertion_sort(std::span<Key> keys) {
  Key largest = keys.front();
  for (std::size_t i = 1; i < keys.size(); ++i) {
    const Key lower = std::min(largest, keys[i]);
    largest = std::max(largest, keys[i]);
    std::size_t at = i - 1;
    for (; at != 0 && lower < keys[at - 1]; --at) keys[at] = keys[at - 1];
    keys[at] = lower;
  }
  keys.back() = largest;
}

constexpr std::size_t radix = 1024;
constexpr std::size_t most_in_cache = std::size_t{1} << 17;

/// Cuts a range of keys into at most so many equal parts. The outer two also take what is beyond.
template <class Key>
class Digit {
  using Bits = std::make_unsigned_t<Key>;

 public:
  Digit(std::ranges::minmax_result<Key> range, std::size_t parts)
      : least_(range.min),
        most_(range.max),
        shift_(static_cast<unsigned>(std::bit_width(above_least(most_) / parts))) {}

  std::size_t operator()(Key key) const {
    return above_least(std::min(std::max(key, least_), most_)) >> shift_;
  }

 private:
  [[nodiscard]] Bits above_least(Key key) const {
    return static_cast<Bits>(key) - static_cast<Bits>(least_);
  }

  Key least_;
  Key most_;
  unsigned shift_;
};

/// With no branch, as none could be foreseen.
template <class Key>
std::ranges::minmax_result<Key> range_of(std::span<const Key> keys) {
  std::ranges::minmax_result<Key> range{keys.front(), keys.front()};
  for (const Key key : keys) range = {std::min(range.min, key), std::max(range.max, key)};
  return range;
}

/// Adds the keys of each digit to its count, and gives the largest.
template <class Key, class Count>
Count count_digits(std::span<const Key> keys, Digit<Key> digit, std::span<Count> counts) {
  for (const Key key : keys) ++counts[digit(key)];
  return std::ranges::max(counts);
}

/// One pass of a counting sort. It leaves where each digit's keys end in place of their count.
template <class Key, class Count>
void deal_by_digit(std::span<const Key> keys, Digit<Key> digit, std::span<Count> next, Key* out) {
  std::exclusive_scan(next.begin(), next.end(), next.begin(), Count{0});
  // Several places are found before any is written, or each look at `next` would wait to learn
  // where the write before it goes.
  constexpr std::size_t group = 8;
  std::size_t done = 0;
  for (; done + group <= keys.size(); done += group) {
    std::array<std::size_t, group> places{};
    for (std::size_t i = 0; i < group; ++i) places[i] = digit(keys[done + i]);
    for (std::size_t& place : places) place = next[place]++;
    for (std::size_t i = 0; i < group; ++i) out[places[i]] = keys[done + i];
  }
  for (const Key key : keys.subspan(done)) out[next[digit(key)]++] = key;
}

/// Nothing where a sample says that the keys would not be spread well.
template <class Key>
std::optional<Digit<Key>> choose_digit(std::span<const Key> keys) {
  std::array<Key, 1024> sample{};
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = keys[keys.size() / sample.size() * i];
  const Digit<Key> digit(range_of<Key>(sample), radix);
  std::array<std::size_t, radix> counts{};
  const bool is_spread =
      count_digits<Key, std::size_t>(sample, digit, counts) <= sample.size() / 16;
  return is_spread ? std::optional(digit) : std::nullopt;
}

/// If the keys are evenly spread, a second pass leaves each within a few places of its own. If not
/// it gives false.
template <class Key>
bool try_second_pass(std::span<const Key> keys, std::span<Key> out,
                     std::vector<std::uint32_t>& counts) {
  constexpr std::uint32_t most_moved = 16;
  if (keys.size() <= most_moved) return false;
  counts.assign(std::bit_ceil(keys.size()), 0);
  const Digit<Key> digit(range_of(keys), counts.size());
  if (count_digits(keys, digit, std::span(counts)) > most_moved) return false;
  deal_by_digit(keys, digit, std::span(counts), out.data());
  insertion_sort(out);
  return true;
}

/// A copy of some keys, each tile of which is in the order of their digits. A tile is still in the
/// cache when it is dealt, and so are the pages that the system has just cleared for it.
template <class Key>
class Tiles {
 public:
  Tiles(std::span<const Key> keys, Digit<Key> digit, Key* copy)
      : copy_(copy), edges_((keys.size() + tile_size - 1) / tile_size) {
    for (std::size_t i = 0; i < edges_.size(); ++i) {
      const std::size_t first = i * tile_size;
      const std::span tile = keys.subspan(first, std::min(tile_size, keys.size() - first));
      const std::span<std::uint32_t> ends = std::span(edges_[i]).subspan(1);
      count_digits(tile, digit, ends);
      deal_by_digit(tile, digit, ends, copy + first);
    }
  }

  [[nodiscard]] std::size_t count(std::size_t digit) const {
    std::size_t sum = 0;
    for (const auto& edges : edges_) sum += edges[digit + 1] - edges[digit];
    return sum;
  }

  void gather(std::size_t digit, Key* out) const {
    constexpr std::size_t tiles_ahead = 2;
    for (std::size_t i = 0; i < edges_.size(); ++i) {
      if (i + tiles_ahead < edges_.size()) prefetch(slice(i + tiles_ahead, digit));
      const std::span keys = slice(i, digit);
      out = std::copy_n(keys.data(), keys.size(), out);
    }
  }

 private:
  static constexpr std::size_t tile_size = most_in_cache;

  /// The processor sees for itself that a long one is being read.
  static void prefetch(std::span<const Key> keys) {
    constexpr std::size_t line = 64 / sizeof(Key);
    for (std::size_t at = 0; at < std::min(keys.size(), 64 * line); at += line)
      prefetch_to_read(&keys[at]);
  }

  [[nodiscard]] std::span<const Key> slice(std::size_t tile, std::size_t digit) const {
    const Key* const first = copy_ + tile * tile_size;
    return {first + edges_[tile][digit], first + edges_[tile][digit + 1]};
  }

  const Key* copy_;
  std::vector<std::array<std::uint32_t, radix + 1>> edges_;
};

template <class Key>
void split_and_sort(std::span<Key> keys, Digit<Key> digit, Key* scratch) {
  // With wide vectors the quicksort beats a second pass.
  const std::size_t most_passed = uses_avx512() ? 0 : std::min(most_in_cache, keys.size());
  // All is allocated first, as nothing may be lost if that throws.
  const auto piece = std::make_unique_for_overwrite<Key[]>(most_passed);
  std::vector<std::uint32_t> counts;
  counts.reserve(most_passed);
  const Tiles<Key> tiles(keys, digit, scratch);
  for (std::size_t each = 0; each < radix; ++each) {
    const std::span out = keys.first(tiles.count(each));
    keys = keys.subspan(out.size());
    if (out.size() <= most_passed) {
      tiles.gather(each, piece.get());
      if (try_second_pass<Key>({piece.get(), out.size()}, out, counts)) continue;
    }
    tiles.gather(each, out.data());
    quicksort(out);
  }
}

/// Keys of 64 bits fill a vector too soon. One pass of a radix sort then costs less than the levels
/// of the quicksort that it replaces, and leaves pieces that fit the cache.
template <class Key>
void sort_keys(std::span<std::byte> bytes, std::byte* scratch) {
  const std::span keys = elements_in<Key>(bytes);
  if constexpr (sizeof(Key) == sizeof(std::uint64_t)) {
    constexpr std::size_t least_split = std::size_t{1} << 18;
    const auto digit =
        scratch != nullptr && keys.size() >= least_split ? choose_digit<Key>(keys) : std::nullopt;
    if (digit) return split_and_sort(keys, *digit, reinterpret_cast<Key*>(scratch));
  }
  quicksort(keys);
}

template <class Signed>
void sort_as(std::span<std::byte> integers, bool is_signed, std::byte* scratch) {
  (is_signed ? sort_keys<Signed> : sort_keys<std::make_unsigned_t<Signed>>)(integers, scratch);
}

void sort_integers(std::span<std::byte> integers, std::size_t size, bool is_signed,
                   std::byte* scratch) {
  if (size == sizeof(std::int16_t)) return sort_as<std::int16_t>(integers, is_signed, scratch);
  if (size == sizeof(std::int32_t)) return sort_as<std::int32_t>(integers, is_signed, scratch);
  sort_as<std::int64_t>(integers, is_signed, scratch);
}

}  // namespace

extern "C" LAMELLAR_EXPORT const SortPlugin lamellar_sort_plugin{LAMELLAR_VERSION, sort_integers};

}  // namespace lamellar::detail
