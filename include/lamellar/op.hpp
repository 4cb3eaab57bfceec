#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace lamellar {
namespace detail {

/// Lets PEs check that they named the same operation.
enum class OpId : std::uint8_t { user, add, mul, min, max, mean, bit_and, bit_or, bit_xor };

template <class T>
concept WrappingInteger = std::integral<T> && !std::same_as<T, bool>;

/// An integer as the unsigned type, no narrower than int, in which its arithmetic wraps round.
template <class T>
constexpr decltype(auto) wrapping(const T& value) {
  if constexpr (WrappingInteger<T>) {
    return static_cast<std::make_unsigned_t<decltype(+value)>>(+value);
  } else {
    return value;
  }
}

template <class T>
constexpr bool is_nan(const T& value) {
  if constexpr (std::floating_point<T>) {
    return __builtin_isnan(value);
  } else {
    return false;
  }
}

}  // namespace detail

/// The operations of reductions and arrays. Each combines two values of one type into a third.
/// Integers wrap round, and `min` and `max` give NaN if either value is NaN.
namespace op {

struct Add {
  static constexpr auto id = detail::OpId::add;
  template <class T>
    requires(!std::same_as<T, bool> && requires(const T& a) { a + a; })
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(detail::wrapping(a) + detail::wrapping(b));
  }
};

struct Mul {
  static constexpr auto id = detail::OpId::mul;
  template <class T>
    requires(!std::same_as<T, bool> && requires(const T& a) { a* a; })
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(detail::wrapping(a) * detail::wrapping(b));
  }
};

struct Min {
  static constexpr auto id = detail::OpId::min;
  template <class T>
    requires requires(const T& a) { a < a; }
  constexpr T operator()(const T& a, const T& b) const {
    return b < a || detail::is_nan(b) ? b : a;
  }
};

struct Max {
  static constexpr auto id = detail::OpId::max;
  template <class T>
    requires requires(const T& a) { a < a; }
  constexpr T operator()(const T& a, const T& b) const {
    return a < b || detail::is_nan(b) ? b : a;
  }
};

/// A sum, which the reduction divides by the number of PEs.
struct Mean {
  static constexpr auto id = detail::OpId::mean;
  template <std::floating_point T>
  constexpr T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

struct BitAnd {
  static constexpr auto id = detail::OpId::bit_and;
  template <class T>
    requires requires(const T& a) { a & a; }
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a & b);
  }
};

struct BitOr {
  static constexpr auto id = detail::OpId::bit_or;
  template <class T>
    requires requires(const T& a) { a | a; }
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a | b);
  }
};

struct BitXor {
  static constexpr auto id = detail::OpId::bit_xor;
  template <class T>
    requires requires(const T& a) { a ^ a; }
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a ^ b);
  }
};

inline constexpr Add add;
inline constexpr Add sum;
inline constexpr Mul mul;
inline constexpr Mul prod;
inline constexpr Min min;
inline constexpr Max max;
inline constexpr Mean mean;
inline constexpr BitAnd bit_and;
inline constexpr BitOr bit_or;
inline constexpr BitXor bit_xor;

}  // namespace op
}  // namespace lamellar
