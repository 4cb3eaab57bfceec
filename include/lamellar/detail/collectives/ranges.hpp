#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

#include <lamellar/detail/support/codec.hpp>
#include <lamellar/future.hpp>

// The ranges and elements that bulk calls take.
namespace lamellar::detail {

template <class R>
concept Range = std::ranges::contiguous_range<R> && std::ranges::sized_range<R>;

template <Range R>
using ValueOf = std::ranges::range_value_t<R>;

/// Memory that can be written after the call has returned.
template <class R>
concept Target =
    Range<R> && std::ranges::borrowed_range<R> && std::ranges::output_range<R, ValueOf<R>>;

template <class R, class T>
concept RangeOf = Range<R> && std::same_as<ValueOf<R>, T>;

template <class R, class T>
concept TargetFor = Target<R> && RangeOf<R, T>;

/// What arrays and regions can hold.
template <class T>
concept ArrayElement =
    std::is_trivially_copyable_v<T> && std::is_copy_assignable_v<T> && alignof(T) <= 64;

/// An element as a new array holds it.
template <class T>
T zeroed() {
  return load_bytes<T>(std::array<std::byte, sizeof(T)>{}.data());
}

template <class T>
T all_ones() {
  std::array<std::byte, sizeof(T)> bytes{};
  bytes.fill(std::same_as<T, bool> ? std::byte{1} : std::byte{0xff});
  return load_bytes<T>(bytes.data());
}

/// What elements are summed as.
template <class T>
using SumOf =
    std::conditional_t<std::integral<T> && sizeof(T) <= sizeof(std::uint64_t),
                       std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>, T>;

template <Range R>
auto span_of(R&& range) {
  return std::span(std::ranges::data(range), std::ranges::size(range));
}

/// The future of a vector, whose memory `fill(T*)` gives a future of having filled.
template <ArrayElement T, class Fill>
Future<std::vector<T>> filled_vector(std::size_t size, Fill fill) {
  // A vector of bools is packed, so those are filled in as bytes.
  using Element = std::conditional_t<std::same_as<T, bool>, unsigned char, T>;
  std::vector<Element> elements(size, zeroed<Element>());
  Future<void> filled = fill(reinterpret_cast<T*>(elements.data()));
  return transform(std::move(filled), [elements = std::move(elements)]() mutable {
    if constexpr (std::same_as<T, bool>) {
      return std::vector<bool>(elements.begin(), elements.end());
    } else {
      return std::move(elements);
    }
  });
}

}  // namespace lamellar::detail
