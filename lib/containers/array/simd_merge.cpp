// Merges integers a vector at a time. The least of two sorted vectors, one of them reversed, are
// the lower half of their merge, in an order that a bitonic network sorts.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <lamellar/detail/containers/ordering.hpp>
#include <lamellar/detail/support/wire.hpp>

#include "lib/containers/array/cpu_features.hpp"
#include "lib/containers/array/runs.hpp"

namespace lamellar::detail {

#ifdef __x86_64__
namespace {

/// What is left of two runs, and where their merge goes on.
template <class Key>
class VectorMerge {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from an alias of a dependent type
  typedef Key Vector __attribute__((vector_size(sizeof(__m512i))));
  static constexpr std::size_t lanes = sizeof(__m512i) / sizeof(Key);

 public:
  VectorMerge() = default;
  VectorMerge(std::span<const Key> first, std::span<const Key> second, Key* out) noexcept
      : first_(first), second_(second), out_(out) {}

  /// Takes off the keys that give so many at the front of the merge.
  VectorMerge split_off(std::size_t count) noexcept {
    const Slice possible{count - std::min(count, second_.size()), std::min(count, first_.size())};
    const std::size_t taken = first_where_not(
        possible, [&](std::size_t at) { return first_[at] <= second_[count - at - 1]; });
    const VectorMerge front(first_.first(taken), second_.first(count - taken), out_);
    advance(taken, count);
    return front;
  }

  [[nodiscard]] std::size_t safe_steps() const noexcept {
    return std::min(first_.size(), second_.size()) / lanes;
  }

  [[gnu::target("avx512f"), gnu::always_inline]] void step() noexcept {
    step_in(std::make_index_sequence<lanes>());
  }

  [[gnu::target("avx512f")]] void finish() noexcept {
    while (safe_steps() != 0) step();
    std::merge(first_.begin(), first_.end(), second_.begin(), second_.end(), out_);
  }

 private:
  [[gnu::always_inline]] void advance(std::size_t of_first, std::size_t of_both) noexcept {
    first_ = first_.subspan(of_first);
    second_ = second_.subspan(of_both - of_first);
    out_ += of_both;
  }

  template <std::size_t... Lane>
  [[gnu::target("avx512f"), gnu::always_inline]] void step_in(
      std::index_sequence<Lane...> /*lanes*/) noexcept {
    constexpr std::size_t ahead = 4 * lanes;
    prefetch_to_read(first_.data() + ahead);
    prefetch_to_read(second_.data() + ahead);
    prefetch_to_read(out_ + ahead);
    Vector rising;
    Vector falling;
    std::memcpy(&rising, first_.data(), sizeof rising);
    std::memcpy(&falling, second_.data(), sizeof falling);
    falling = __builtin_shufflevector(falling, falling, (lanes - 1 - Lane)...);
    Vector keys = rising < falling ? rising : falling;
    const auto least = reinterpret_cast<__m512i>(keys);
    const unsigned from_first =
        sizeof(Key) == 8 ? _mm512_cmpeq_epi64_mask(least, reinterpret_cast<__m512i>(rising))
                         : _mm512_cmpeq_epi32_mask(least, reinterpret_cast<__m512i>(rising));
    sort_bitonic<lanes / 2, Lane...>(keys);
    std::memcpy(out_, &keys, sizeof keys);
    advance(static_cast<std::size_t>(std::popcount(from_first)), lanes);
  }

  template <std::size_t Distance, std::size_t... Lane>
  [[gnu::target("avx512f"), gnu::always_inline]] static void sort_bitonic(Vector& keys) noexcept {
    const Vector partners = __builtin_shufflevector(keys, keys, (Lane ^ Distance)...);
    const Vector lower = keys < partners ? keys : partners;
    const Vector upper = keys < partners ? partners : keys;
    keys = __builtin_shufflevector(lower, upper, ((Lane & Distance) == 0 ? Lane : lanes + Lane)...);
    if constexpr (Distance > 1) sort_bitonic<Distance / 2, Lane...>(keys);
  }

  std::span<const Key> first_;
  std::span<const Key> second_;
  Key* out_ = nullptr;
};

/// Several parts at once, as a step waits to learn how far the one before it went.
template <class Key>
[[gnu::target("avx512f")]] void merge_by_vectors(Ordering::Records first, Ordering::Records second,
                                                 std::byte* out) noexcept {
  std::array<VectorMerge<Key>, 4> parts;
  parts.back() = {elements_in<const Key>(first), elements_in<const Key>(second),
                  reinterpret_cast<Key*>(out)};
  for (std::size_t i = 0; i + 1 < parts.size(); ++i)
    parts[i] = parts.back().split_off((first.size() + second.size()) / sizeof(Key) / parts.size());
  while (std::size_t steps =
             std::ranges::min(parts, {}, &VectorMerge<Key>::safe_steps).safe_steps()) {
    for (; steps != 0; --steps) {
#pragma GCC unroll 4
      for (VectorMerge<Key>& part : parts) part.step();
    }
  }
  for (VectorMerge<Key>& part : parts) part.finish();
}

template <class Signed>
void merge_integers_as(Ordering::Records first, Ordering::Records second, std::byte* out,
                       bool is_signed) noexcept {
  (is_signed ? merge_by_vectors<Signed>
             : merge_by_vectors<std::make_unsigned_t<Signed>>)(first, second, out);
}

}  // namespace

bool try_merge_integers(Ordering::Records first, Ordering::Records second, std::byte* out,
                        std::size_t size, bool is_signed) noexcept {
  if (size < sizeof(std::int32_t) || !has_fast_avx512()) return false;
  (size == sizeof(std::int32_t) ? merge_integers_as<std::int32_t>
                                : merge_integers_as<std::int64_t>)(first, second, out, is_signed);
  return true;
}
#else
bool try_merge_integers(Ordering::Records /*first*/, Ordering::Records /*second*/,
                        std::byte* /*out*/, std::size_t /*size*/, bool /*is_signed*/) noexcept {
  return false;
}
#endif

}  // namespace lamellar::detail
