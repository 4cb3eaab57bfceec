// Brings every key that is made of numbers to a sort of integers.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include <lamellar/detail/containers/array_algorithms.hpp>

#include "backends/plugins.hpp"
#include "lib/containers/array/vqsort.hpp"

namespace lamellar::detail {
namespace {

void vqsort(std::span<std::byte> integers, std::size_t size, bool is_signed,
            std::byte* scratch = nullptr) {
  static const auto& plugin =
      load_plugin<SortPlugin>(plugin_directory(), "sort", "lamellar_sort_plugin");
  plugin.sort(integers, size, is_signed, scratch);
}

/// With the bits of their magnitudes flipped, negative reals compare as integers do.
template <class Real, class Bits>
void sort_reals(std::span<std::byte> bytes, std::byte* scratch) {
  const std::span reals = elements_in<Real>(bytes);
  const auto end =
      std::partition(reals.begin(), reals.end(), [](Real x) { return !std::isnan(x); });
  const std::span numbers =
      bytes.first(static_cast<std::size_t>(end - reals.begin()) * sizeof(Real));
  const auto flip = [numbers] {
    for (std::size_t at = 0; at < numbers.size(); at += sizeof(Bits)) {
      auto bits = load_bytes<Bits>(&numbers[at]);
      bits ^= bits < 0 ? std::numeric_limits<Bits>::max() : 0;
      std::memcpy(&numbers[at], &bits, sizeof bits);
    }
  };
  vqsort({}, sizeof(Bits), true);  // if it cannot be loaded, nothing has been flipped
  flip();
  vqsort(numbers, sizeof(Bits), true, scratch);
  flip();
}

/// An item has its key's position in its low bits, and above them as much of one word of the key as
/// fits. Items that tie are sorted again by what follows.
class WordOrder {
 public:
  static constexpr std::uint64_t position_mask = (std::uint64_t{1} << position_bits) - 1;

  WordOrder(std::span<const std::uint64_t> keys, std::size_t width) : keys_(keys), width_(width) {}

  /// The items are in the order of their positions, and their keys agree before that word.
  void sort(std::span<std::uint64_t> items, std::size_t word) const {
    if (items.size() < 2 || word == width_) return;
    const auto word_of = [&](std::uint64_t item) {
      return keys_[(item & position_mask) * width_ + word];
    };
    std::uint64_t least = word_of(items.front());
    std::uint64_t most = least;
    for (const std::uint64_t item : items) {
      least = std::min(least, word_of(item));
      most = std::max(most, word_of(item));
    }
    if (least == most) return sort(items, word + 1);
    const auto left_out = std::bit_width((most - least) >> (64 - position_bits));
    for (std::uint64_t& item : items)
      item = (word_of(item) - least) >> left_out << position_bits | (item & position_mask);
    if (constexpr std::size_t few = 32; items.size() < few) {
      std::ranges::sort(items);
    } else {
      vqsort(std::as_writable_bytes(items), sizeof(std::uint64_t), false);
    }
    for (std::size_t first = 0, end = 1; first < items.size(); first = end++) {
      while (end < items.size() && (items[end] ^ items[first]) <= position_mask) ++end;
      if (end - first > 1) sort(items.subspan(first, end - first), left_out != 0 ? word : word + 1);
    }
  }

 private:
  std::span<const std::uint64_t> keys_;
  std::size_t width_;
};

}  // namespace

void sort_numbers(std::span<std::byte> numbers, std::size_t size, NumberKind kind,
                  std::byte* scratch) {
  if (kind != NumberKind::real)
    return vqsort(numbers, size, kind == NumberKind::signed_integer, scratch);
  if (size == sizeof(float)) return sort_reals<float, std::int32_t>(numbers, scratch);
  sort_reals<double, std::int64_t>(numbers, scratch);
}

Pages order_by_words(std::span<const std::uint64_t> keys, std::size_t width) {
  Pages order(keys.size() / width, sizeof(std::uint64_t));
  const std::span items = order.as<std::uint64_t>();
  std::iota(items.begin(), items.end(), std::uint64_t{0});
  WordOrder(keys, width).sort(items, 0);
  for (std::uint64_t& item : items) item &= WordOrder::position_mask;
  return order;
}

}  // namespace lamellar::detail
