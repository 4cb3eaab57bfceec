#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>

// The arithmetic of a matrix's aggregates. A reducer has a Partial result that starts as `none`,
// `merge` for two of them, and `of_tile`, whose inner loops go across lines and so vectorise.
namespace lamellar::detail {

/// Lines of equal length, side by side in memory or not.
template <class T>
struct Tile {
  static constexpr std::size_t most_lines = 512;

  [[nodiscard]] double at(std::size_t line, std::size_t step) const {
    return data[line * line_stride + step * step_stride];
  }

  /// Some steps of each line.
  [[nodiscard]] Tile steps(std::size_t begin, std::size_t end) const {
    Tile part = *this;
    part.data += begin * step_stride;
    part.length = end - begin;
    part.first_index += begin * index_per_step;
    return part;
  }

  const T* data;
  std::size_t lines;
  std::size_t length;
  std::size_t line_stride;
  std::size_t step_stride;
  // The index that an element is known by.
  std::size_t first_index;
  std::size_t index_per_line = 0;
  std::size_t index_per_step = 1;
};

/// One number for each line of a tile.
using Lanes = std::array<double, Tile<double>::most_lines>;

/// Calls `add(line, element)` for each element, in the order of its line. Several steps at a time
/// keep a line's results in registers, and several streams of memory coming.
template <class T, class Add>
[[gnu::always_inline]] inline void sweep(Tile<T> tile, Add add) {
  constexpr std::size_t together = 4;
  std::size_t at = 0;
  for (; at + together <= tile.length; at += together) {
    for (std::size_t line = 0; line < tile.lines; ++line) {
      for (std::size_t step = 0; step < together; ++step) add(line, tile.at(line, at + step));
    }
  }
  for (; at < tile.length; ++at) {
    for (std::size_t line = 0; line < tile.lines; ++line) add(line, tile.at(line, at));
  }
}

/// For reducers whose Partial is one number, to which each element adds a `term`.
template <class Reducer>
struct OneNumber {  // NOLINT(bugprone-crtp-constructor-accessibility): it has only static members
  using Partial = double;

  static double term(double element) { return element; }

  template <class T>
  static void of_tile(Tile<T> tile, double* out) {
    Lanes so_far;
    std::fill_n(so_far.begin(), tile.lines, Reducer::none);
    sweep(tile, [&](std::size_t line, double element) {
      so_far[line] = Reducer::merge(so_far[line], Reducer::term(element));
    });
    std::copy_n(so_far.begin(), tile.lines, out);
  }
};

struct Total : OneNumber<Total> {
  static constexpr double none = 0;
  static double merge(double one, double other) { return one + other; }
};

struct Squares : OneNumber<Squares> {
  static constexpr double none = 0;
  static double term(double element) { return element * element; }
  static double merge(double one, double other) { return one + other; }
};

struct Product : OneNumber<Product> {
  static constexpr double none = 1;
  static double merge(double one, double other) { return one * other; }
};

/// The greatest element if `Sign` is 1, and the least if it is -1. A NaN beats all.
template <int Sign>
struct Best : OneNumber<Best<Sign>> {
  static constexpr double none = -Sign * std::numeric_limits<double>::infinity();
  static double merge(double one, double other) {
    const double better = Sign > 0 ? std::max(one, other) : std::min(one, other);
    return std::isnan(other) ? other : better;
  }
};

/// The same, with the lowest index that has it.
template <int Sign>
struct BestIndex {
  struct Partial {
    double value;
    std::size_t index;
  };
  static constexpr Partial none{Best<Sign>::none, std::numeric_limits<std::size_t>::max()};

  static bool same(double one, double other) {
    return one == other || (std::isnan(one) && std::isnan(other));
  }

  static Partial merge(Partial one, Partial other) {
    if (same(one.value, other.value)) return one.index < other.index ? one : other;
    return same(Best<Sign>::merge(one.value, other.value), one.value) ? one : other;
  }

  template <class T>
  static void of_tile(Tile<T> tile, Partial* out) {
    Lanes best;
    Lanes steps;
    Best<Sign>::of_tile(tile, best.data());
    // Backwards, so that the first is the one that stays. A NaN is in no line whose best is not.
    std::fill_n(steps.begin(), tile.lines, 0);
    for (std::size_t at = tile.length; at-- > 0;) {
      const auto here = static_cast<double>(at);
      for (std::size_t line = 0; line < tile.lines; ++line) {
        const double element = tile.at(line, at);
        steps[line] = std::islessgreater(element, best[line]) ||
                              (std::isnan(best[line]) && !std::isnan(element))
                          ? steps[line]
                          : here;
      }
    }
    for (std::size_t line = 0; line < tile.lines; ++line) {
      out[line] = {best[line], tile.first_index + line * tile.index_per_line +
                                   static_cast<std::size_t>(steps[line]) * tile.index_per_step};
    }
  }
};

/// The count, the mean and the sum of squared distances from it, merged as Chan, Golub and LeVeque
/// give. Unlike a sum of squares, it loses nothing to a large mean.
struct Moments {
  struct Partial {
    double count;
    double mean;
    double squares;
  };
  static constexpr Partial none{0, 0, 0};

  static Partial merge(Partial one, Partial other) {
    if (one.count == 0 || other.count == 0) return one.count == 0 ? other : one;
    const double count = one.count + other.count;
    const double distance = other.mean - one.mean;
    const double shift = distance * (other.count / count);
    return {count, one.mean + shift, one.squares + other.squares + distance * shift * one.count};
  }

  template <class T>
  static void of_tile(Tile<T> tile, Partial* out) {
    // Distances from the line's first element. Their squares add up to at most `length + 1` times
    // the result, so the subtraction costs a few bits, and equal elements give exactly 0.
    Lanes first;
    Lanes sum;
    Lanes squares;
    for (std::size_t line = 0; line < tile.lines; ++line) {
      first[line] = tile.at(line, 0);
      sum[line] = squares[line] = 0;
    }
    sweep(tile, [&](std::size_t line, double element) {
      const double distance = element - first[line];
      sum[line] += distance;
      squares[line] += distance * distance;
    });
    const auto count = static_cast<double>(tile.length);
    for (std::size_t line = 0; line < tile.lines; ++line) {
      const double shift = sum[line] / count;
      out[line] = {count, first[line] + shift, squares[line] - sum[line] * shift};
    }
  }
};

}  // namespace lamellar::detail
