#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <vector>

#include <lamellar/detail/collectives/ranges.hpp>
#include <lamellar/detail/containers/array_part.hpp>
#include <lamellar/detail/messaging/delivery.hpp>

// The path of batch operations on arrays. The library buckets, locks, sends and answers; only the
// loop that applies an operation on the owner knows the element type.
namespace lamellar::detail {

template <class T>
concept Index = std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= sizeof(std::uint64_t);

/// A borrowed list of indices of any integer type, or one index that stands for `count` of itself.
/// Either lives until the end of the call that it is written in.
struct Indices {
  // NOLINTBEGIN(*-explicit-*)
  template <Range R>
    requires Index<ValueOf<R>>
  Indices(const R& range) noexcept
      : Indices(std::ranges::data(range), std::ranges::size(range), 1) {}
  template <Index I>
  Indices(std::initializer_list<I> list) noexcept : Indices(std::data(list), list.size(), 1) {}
  Indices(std::initializer_list<std::size_t> list) noexcept
      : Indices(std::data(list), list.size(), 1) {}
  template <Index I>
  Indices(const I& index) noexcept : Indices(&index, 1, 0) {}
  // NOLINTEND(*-explicit-*)

  /// `count` indices in a row.
  static Indices from(const std::size_t& first, std::size_t count) noexcept {
    Indices range(&first, count, 0);
    range.in_a_row = true;
    return range;
  }

  /// Throws Error unless there is an index for each of that many values.
  void match(std::size_t values) {
    if (step == 0 && !in_a_row) count = values;
    if (values != count) throw_unequal_lengths(count, values);
  }

  /// The memory that it refers to.
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
    return {static_cast<const std::byte*>(data), width * (step != 0 ? count : 1)};
  }

  const void* data;
  std::size_t count;
  std::uint8_t width;
  std::uint8_t step;
  bool is_signed;
  bool in_a_row = false;

 private:
  template <Index I>
  Indices(const I* first, std::size_t count, std::uint8_t step) noexcept
      : data(first), count(count), width(sizeof(I)), step(step), is_signed(std::is_signed_v<I>) {}
};

/// Offsets into one member's part: a list, of `width` bytes each and not aligned, or with no width
/// a row from `first`.
struct Offsets {
  const std::byte* data = nullptr;
  std::size_t count = 0;
  std::size_t width = 0;
  std::size_t first = 0;

  /// Calls `visit(position, offset)` for each. A caller that knows their type spares the loops for
  /// the others. Where they are wide enough for a part that outgrows the cache, it prefetches from
  /// the `elements`, if it is given them.
  template <class Offset = void, class Visit, class... T>
  [[gnu::always_inline]] void for_each(Visit visit, const T*... elements) const {
    if constexpr (!std::is_void_v<Offset>) {
      for_each_as<Offset>(visit, elements...);
    } else if (width == 1) {
      for_each_as<std::uint8_t>(visit);
    } else if (width == 2) {
      for_each_as<std::uint16_t>(visit);
    } else if (width == 4) {
      for_each_as<std::uint32_t>(visit, elements...);
    } else if (width == 8) {
      for_each_as<std::uint64_t>(visit, elements...);
    } else {
      for (std::size_t i = 0, start = first, end = count; i < end; ++i) visit(i, start + i);
    }
  }

 private:
  /// A core's own look ahead covers the latency of its cache, but not that of memory.
  static constexpr std::size_t prefetched = 96;

  template <class Offset, class Visit, class... T>
  void for_each_as(Visit visit, const T*... elements) const {
    const auto at = [list = data](std::size_t i) -> std::size_t {
      return load_bytes<Offset>(list + i * sizeof(Offset));
    };
    const std::size_t end = count;
    for (std::size_t i = 0; i < end && i < prefetched; ++i)
      (prefetch_to_read(static_cast<const void*>(elements + at(i))), ...);
#pragma GCC unroll 4
    for (std::size_t i = 0; i < end; ++i) {
      if (i + prefetched < end)
        (prefetch_to_read(static_cast<const void*>(elements + at(i + prefetched))), ...);
      visit(i, at(i));
    }
  }
};

/// Some of a part's elements, and what goes with them. Neither operands nor results are aligned.
struct Work {
  std::byte* elements;
  Offsets offsets;
  const std::byte* operands;
  std::byte* results;
  const std::uint32_t* origins;  ///< Where each one's operand and result is; null for in order.
};

/// How the repeats of an index may be combined. Sums are of integers of up to 64 bits, with one
/// operand and no results.
enum class Repeats : std::uint8_t { apart, load, add, subtract };

struct Operation {
  void (*apply)(const Work& work);
  std::size_t operand_size;  ///< 0 for a load.
  std::size_t result_size;   ///< 0 if there are no results.
  bool has_operand_each;     ///< False where all the indices share one operand.
  Repeats repeats = Repeats::apart;

  [[nodiscard]] Access access() const { return operand_size == 0 ? Access::read : Access::write; }
};

/// Has read `indices` and `operands` when it returns, and writes `results` until the future is
/// ready. Throws Error for a bad index, and then does nothing. `handler` calls `serve_batches`.
LAMELLAR_EXPORT Future<void> start_batch(ArrayRef array, const Operation& operation,
                                         const Handler& handler, Indices indices,
                                         const void* operands, void* results);
LAMELLAR_EXPORT void serve_batches(Delivery& delivery, const Operation& operation);

// For one element of this PE's part of an array that has no guards.

LAMELLAR_EXPORT void apply_element(ArrayPart& part, const Operation& operation, std::size_t offset,
                                   const void* operand, void* result);
/// For the operation's caller. False, having done nothing, where that may take no lock of an array.
LAMELLAR_EXPORT bool try_apply_own_element(ArrayPart& part, const Operation& operation,
                                           std::size_t offset, const void* operand, void* result);

/// Before a post to a LocalLockArray whose `lock_conditions` are not 0. Throws Error if the caller
/// holds a guard, and waits while that member has too many operations queued.
LAMELLAR_EXPORT void prepare_guarded_post(ArrayPart& part, Pe rank);

// Copies that take no lock and run no handler, for indices of the whole array.
LAMELLAR_EXPORT Future<void> put_elements(ArrayPart& part, View indices, const void* values);
/// Reads the values until the future is ready.
LAMELLAR_EXPORT Future<void> put_borrowed_elements(ArrayPart& part, View indices,
                                                   const void* values);
LAMELLAR_EXPORT Future<void> get_elements(ArrayPart& part, View indices, void* values);

/// A reduction's result so far, as bytes; empty while it has met no element.
using Partial = std::vector<std::byte>;

/// `function` is the bytes of the user's function object.
struct Fold {
  Partial (*of_elements)(const std::byte* function, const std::byte* elements, std::size_t count);
  void (*join)(const std::byte* function, Partial& lower, const Partial& higher);
};

/// `handler` calls `serve_folds`.
LAMELLAR_EXPORT Future<Partial> start_fold(ArrayRef array, const Fold& fold, const Handler& handler,
                                           std::span<const std::byte> function);
LAMELLAR_EXPORT void serve_folds(Delivery& delivery, const Fold& fold, const Handler& handler);

}  // namespace lamellar::detail
