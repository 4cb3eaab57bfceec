// The loops of a sparse product, into which the semiring is inlined.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include <lamellar/detail/containers/sparse_part.hpp>
#include <lamellar/op.hpp>

namespace lamellar::detail {

/// Keeps the compiler from fusing the term's multiplication with its addition. It would do that in
/// some loops only, and which of them gets a row depends on the numbers of PEs and threads.
template <class Term>
[[gnu::always_inline]] inline Term rounded(Term term) {
  if constexpr (std::same_as<Term, float> || std::same_as<Term, double>) {
#if defined(__aarch64__)
    asm("" : "+w"(term));
#elif defined(__FMA__) || defined(__FMA4__) || defined(__AVX512F__)
    asm("" : "+x"(term));
#endif
  }
  return term;
}

/// One of `op` takes two numbers of one type. They get one that is no narrower than the result's.
template <class Y, class Mul, class T, class X>
auto multiply_entry(const Mul& mul, const T& entry, const X& x) {
  if constexpr (op_id<Mul> != 0 && std::is_arithmetic_v<X> && std::is_arithmetic_v<Y>) {
    using Common = std::common_type_t<T, X, Y>;
    return rounded(mul(static_cast<Common>(entry), static_cast<Common>(x)));
  } else if constexpr (std::invocable<const Mul&, const T&, const X&>) {
    return rounded(mul(entry, x));
  } else {
    return rounded(mul(static_cast<X>(entry), x));
  }
}

template <class Y, class Add, class Term>
Y add_term(const Add& add, const Y& sum, const Term& term) {
  constexpr bool compares = std::same_as<Add, op::Min> || std::same_as<Add, op::Max>;
  if constexpr (compares && std::integral<Y> &&
                (std::floating_point<Term> || (std::integral<Term> && sizeof(Term) > sizeof(Y)))) {
    // A term that `Y` cannot hold must lose before it is narrowed.
    __extension__ using Wide = std::conditional_t<std::integral<Term>, __int128, double>;
    const auto [lower, higher] = std::same_as<Add, op::Min> ? std::pair<Wide, Wide>(term, sum)
                                                            : std::pair<Wide, Wide>(sum, term);
    return lower < higher ? static_cast<Y>(term) : sum;
  } else if constexpr (std::invocable<const Add&, const Y&, const Term&>) {
    return static_cast<Y>(add(sum, term));
  } else {
    return static_cast<Y>(add(sum, static_cast<Y>(term)));
  }
}

/// Counts in bytes, so the result may lie outside the array.
template <class T>
[[gnu::always_inline]] inline const T* offset_by(const T* array, std::size_t elements) noexcept {
  // NOLINTNEXTLINE(*-no-int-to-ptr)
  return reinterpret_cast<const T*>(reinterpret_cast<std::uintptr_t>(array) + elements * sizeof(T));
}

inline constexpr std::size_t entries_ahead = 256;

/// Fetches a later entry of the matrix. One that `Streams` leaves the cache to x.
template <bool Streams, class Place, class T>
[[gnu::always_inline]] inline void prefetch_entry(const Place* place, const T* value) noexcept {
  __builtin_prefetch(offset_by(place, entries_ahead), 0, Streams ? 0 : 3);
  __builtin_prefetch(offset_by(value, entries_ahead), 0, Streams ? 0 : 3);
}

/// Each row is added up from its first column, so no division of the work changes a bit.
template <class Index, bool IsScattered, class T, class X, class Y, class Ring>
void multiply_rows_as(const SparseBand& band, Slice rows, const X* x, Y* y, const Ring& ring) {
  const Index* const offsets = band.offsets.as<Index>().data();
  const Index* column = band.columns.as<Index>().data() + offsets[rows.begin];
  const T* value = band.values.as<T>().data() + offsets[rows.begin];
  const auto zero = static_cast<Y>(ring.zero);
  for (std::size_t row = rows.begin; row < rows.end; ++row) {
    Y sum = zero;
    const auto add = [&](std::size_t count) __attribute__((always_inline)) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < count; ++i) {
        if constexpr (IsScattered)
          __builtin_prefetch(offset_by(x, column[i + SparseBand::look_ahead]));
        sum = add_term(ring.add, sum,
                       multiply_entry<Y>(ring.mul, value[i], *offset_by(x, column[i])));
      }
      column += count;
      value += count;
    };
    // Most rows are short, and a loop's own instructions would be half of their time.
    std::size_t left = offsets[row + 1] - offsets[row];
    for (prefetch_entry<IsScattered>(column, value); left >= 8; left -= 8) {
      add(8);
      prefetch_entry<IsScattered>(column, value);
    }
    if ((left & 4) != 0) add(4);
    if ((left & 2) != 0) add(2);
    if ((left & 1) != 0) add(1);
    y[row] = sum;
  }
}

/// The same along the band's diagonal runs, a few rows at once so that their sums overlap.
template <class T, class X, class Y, class Ring>
void multiply_diagonals(const SparseBand& band, Slice rows, const X* any, Y* y, const Ring& ring) {
  constexpr std::size_t at_once = 4;
  const DiagonalRuns& runs = band.diagonals;
  auto run = std::ranges::upper_bound(runs.starts, rows.begin, {}, &DiagonalRuns::Start::row) - 1;
  const T* value = band.values.as<T>().data() + band.entries_of_stored(rows.begin).begin;
  const auto zero = static_cast<Y>(ring.zero);
  for (std::size_t row = rows.begin; row < rows.end; ++run) {
    const std::uint32_t* const columns = runs.columns.data() + run->in_columns;
    const std::size_t length = run[1].in_columns - run->in_columns;
    const auto add_rows =
        [&]<std::size_t... Row>(std::index_sequence<Row...>) __attribute__((always_inline)) {
          std::array<Y, sizeof...(Row)> sums{(static_cast<void>(Row), zero)...};
          for (std::size_t i = 0; i < length; ++i) {
            __builtin_prefetch(offset_by(value, entries_ahead + i * sums.size()));
            const X* const x = offset_by(any, columns[i] + (row - run->row));
            ((sums[Row] = add_term(ring.add, sums[Row],
                                   multiply_entry<Y>(ring.mul, value[Row * length + i], x[Row]))),
             ...);
          }
          ((y[row + Row] = sums[Row]), ...);
          value += sums.size() * length;
        };
    const std::size_t end = std::min(rows.end, run[1].row);
    for (; row + at_once <= end; row += at_once) add_rows(std::make_index_sequence<at_once>());
    for (; row < end; ++row) add_rows(std::make_index_sequence<1>());
  }
}

/// The same for the rows of one task, whose entries still come in the order of their columns.
template <class T, class X, class Y, class Ring>
void multiply_tiles(const SparseBand& band, Slice rows, const X* own, const X* any, Y* y,
                    const Ring& ring) {
  constexpr std::size_t at_once = 8;
  constexpr std::size_t columns_ahead = 256;
  constexpr std::size_t per_line = std::max<std::size_t>(64 / sizeof(X), 1);
  const SparseTiles& tiles = band.tiles;
  const auto task =
      std::ranges::lower_bound(tiles.first_rows, rows.begin) - tiles.first_rows.begin();
  const std::span ends =
      std::span(tiles.ends)
          .subspan(static_cast<std::size_t>(task) * tiles.per_task, tiles.per_task);
  const auto* const places = tiles.places.as<SparseTiles::Place>().data();
  const T* const values = tiles.values.as<T>().data();
  y += rows.begin;
  std::fill_n(y, rows.size(), static_cast<Y>(ring.zero));
  const X* x = nullptr;
  const auto add = [&](std::size_t entry) __attribute__((always_inline)) {
    Y& sum = y[places[entry].row];
    sum = add_term(ring.add, sum,
                   multiply_entry<Y>(ring.mul, values[entry], *offset_by(x, places[entry].column)));
  };
  std::size_t entry = band.entries_of_stored(rows.begin).begin;
  for (std::size_t first = 0; const std::size_t end : ends) {
    x = offset_by(band.is_own_tile(first) ? own : any, first);
    // Where a tile has many entries for each line of x, those lines' misses hardly count.
    const bool prefetches_x = end - entry < 4 * SparseTiles::width;
    for (; entry + at_once <= end; entry += at_once) {
      prefetch_entry<true>(places + entry, values + entry);
      if (prefetches_x) {
        const X* const later = offset_by(x, places[entry].column + columns_ahead);
        __builtin_prefetch(later);
        __builtin_prefetch(offset_by(later, per_line));
      }
#pragma GCC unroll 8
      for (std::size_t i = 0; i < at_once; ++i) add(entry + i);
    }
    for (; entry < end; ++entry) add(entry);
    first += SparseTiles::width;
  }
}

template <class T, class X, class Y, class Ring>
void multiply_rows(const SparseBand& band, Slice rows, const X* own, const X* gathered, Y* y,
                   const Ring& ring) {
  own = offset_by(own, 0 - band.ghosts_before);  // by local column, as the other is
  const X* const x = gathered != nullptr ? gathered : own;
  if (!band.tiles.ends.empty()) return multiply_tiles<T>(band, rows, own, x, y, ring);
  if (!band.diagonals.starts.empty()) return multiply_diagonals<T>(band, rows, x, y, ring);
  if (band.is_wide) return multiply_rows_as<std::uint64_t, true, T>(band, rows, x, y, ring);
  if (band.is_scattered) return multiply_rows_as<std::uint32_t, true, T>(band, rows, x, y, ring);
  multiply_rows_as<std::uint32_t, false, T>(band, rows, x, y, ring);
}

}  // namespace lamellar::detail
