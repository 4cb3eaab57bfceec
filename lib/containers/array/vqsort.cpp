#include "lib/containers/array/vqsort.hpp"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <optional>
#include <type_traits>

#include <lamellar/detail/support/export.hpp>

namespace lamellar::detail {
namespace {

template <class Key>
void quicksort(std::span<Key> keys) {
  static thread_local const hwy::Sorter sorter;
  sorter(keys.data(), keys.size(), hwy::SortAscending());
}

constexpr std::size_t radix = 1024;

/// Cuts the range of most keys into equal parts.
template <class Key>
class Digit {
  using Bits = std::make_unsigned_t<Key>;

 public:
  Digit(Key least, Key most)
      : least_(least),
        most_(most),
        shift_(static_cast<unsigned>(std::bit_width(above_least(most) / radix))) {}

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

/// Nothing where a sample says that the keys would not be spread well.
template <class Key>
std::optional<Digit<Key>> choose_digit(std::span<const Key> keys) {
  std::array<Key, 1024> sample{};
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = keys[keys.size() / sample.size() * i];
  const auto [least, most] = std::ranges::minmax(sample);
  const Digit<Key> digit(least, most);
  std::array<std::size_t, radix> counts{};
  for (const Key key : sample) ++counts[digit(key)];
  return std::ranges::max(counts) <= sample.size() / 16 ? std::optional(digit) : std::nullopt;
}

template <class Key>
void split_and_sort(std::span<Key> keys, Digit<Key> digit, Key* scratch) {
  std::array<std::size_t, radix> next{};
  for (const Key key : keys) ++next[digit(key)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), std::size_t{0});
  // Several places are found before any is written, or each look at `next` would wait to learn
  // where the write before it goes.
  constexpr std::size_t group = 8;
  std::size_t done = 0;
  for (; done + group <= keys.size(); done += group) {
    std::array<std::size_t, group> places{};
    for (std::size_t i = 0; i < group; ++i) places[i] = digit(keys[done + i]);
    for (std::size_t& place : places) place = next[place]++;
    for (std::size_t i = 0; i < group; ++i) scratch[places[i]] = keys[done + i];
  }
  for (const Key key : keys.subspan(done)) scratch[next[digit(key)]++] = key;
  std::size_t first = 0;
  for (const std::size_t end : next) {
    std::copy(scratch + first, scratch + end, keys.data() + first);
    quicksort(keys.subspan(first, end - first));
    first = end;
  }
}

/// Keys of 64 bits fill a vector too soon. One pass of a radix sort then costs less than the levels
/// of the quicksort that it replaces, and leaves pieces that fit the cache.
template <class Key>
void sort_keys(std::span<std::byte> bytes, std::byte* scratch) {
  const std::span keys(reinterpret_cast<Key*>(bytes.data()), bytes.size() / sizeof(Key));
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
