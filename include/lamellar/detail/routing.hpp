#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <ranges>
#include <span>
#include <type_traits>

#include <lamellar/detail/array_part.hpp>
#include <lamellar/detail/function_ref.hpp>

// Sorts the indices of a batch operation by owner. Nothing here depends on the element type.
namespace lamellar::detail {

template <class T>
concept Index = std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= sizeof(std::uint64_t);

template <class R>
concept IndexRange = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
                     Index<std::ranges::range_value_t<R>>;

/// A borrowed list of indices of any integer type, or one index that stands for `count` of itself.
struct Indices {
  template <IndexRange R>
  Indices(const R& range) noexcept  // NOLINT(*-explicit-*)
      : Indices(std::ranges::data(range), std::ranges::size(range), 1) {}

  /// A braced list lives until the end of the call that it is written in.
  template <Index I>
  Indices(std::initializer_list<I> list) noexcept : Indices(std::data(list), list.size(), 1) {}
  Indices(std::initializer_list<std::size_t> list) noexcept
      : Indices(std::data(list), list.size(), 1) {}

  template <Index I>
  static Indices repeated(const I& index, std::size_t count) noexcept {
    return Indices(&index, count, 0);
  }

  const void* data;
  std::size_t count;
  std::uint8_t width;
  std::uint8_t step;
  bool is_signed;

 private:
  template <Index I>
  Indices(const I* first, std::size_t count, std::uint8_t step) noexcept
      : data(first), count(count), width(sizeof(I)), step(step), is_signed(std::is_signed_v<I>) {}
};

/// Offsets into one member's part, of `width` bytes each and not aligned.
struct Offsets {
  const std::byte* data = nullptr;
  std::size_t count = 0;
  std::size_t width = 0;

  /// Calls `visit(position, offset)` for each.
  template <class Visit>
  [[gnu::always_inline]] void for_each(Visit visit) const {
    switch (width) {
      case 1:
        return for_each_as<std::uint8_t>(visit);
      case 2:
        return for_each_as<std::uint16_t>(visit);
      case 4:
        return for_each_as<std::uint32_t>(visit);
      default:
        return for_each_as<std::uint64_t>(visit);
    }
  }

 private:
  template <class Offset, class Visit>
  void for_each_as(Visit visit) const {
    const std::byte* const first = data;
    const std::size_t end = count;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < end; ++i) {
      Offset offset;
      std::memcpy(&offset, first + i * sizeof offset, sizeof offset);
      visit(i, std::size_t{offset});
    }
  }
};

/// Some of the indices that one member owns.
struct Bucket {
  Pe owner = 0;
  Offsets offsets;
  /// If asked for, where each was in the list, less `first_origin`.
  std::span<const std::uint32_t> origins;
  std::size_t first_origin = 0;
};

enum class Origins : std::uint8_t { dropped, kept };

/// Throws Error if any index is out of range, and otherwise gives every index to `deliver` in one
/// bucket or another. A bucket's message fits a buffer if each element adds `value_size` bytes.
LAMELLAR_EXPORT void route(const ArrayPart& part, Indices indices, Origins origins,
                           std::size_t value_size, FunctionRef<void(const Bucket&)> deliver);

}  // namespace lamellar::detail
