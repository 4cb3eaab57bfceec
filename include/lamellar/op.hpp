#pragma once

#include <concepts>
#include <initializer_list>
#include <type_traits>

namespace lamellar {
namespace detail {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

/// Strict C++ does not count these among the integers.
template <class T>
concept WideInteger = std::same_as<T, Int128> || std::same_as<T, Uint128>;

template <class T>
concept WrappingInteger = WideInteger<T> || (std::integral<T> && !std::same_as<T, bool>);

/// An integer as the unsigned type, no narrower than int, in which its arithmetic wraps round.
template <class T>
constexpr decltype(auto) wrapping(const T& value) {
  if constexpr (WideInteger<T>) {
    return static_cast<Uint128>(value);
  } else if constexpr (WrappingInteger<T>) {
    return static_cast<std::make_unsigned_t<decltype(+value)>>(+value);
  } else {
    return value;
  }
}

/// The one divisor with which a quotient can overflow.
template <WrappingInteger T>
constexpr bool is_minus_one(T value) {
  return static_cast<T>(-1) < T{} && value == static_cast<T>(-1);
}

/// Whether an integer can be shifted that far. A negative count is very far.
template <WrappingInteger T>
constexpr bool is_within_width(T count) {
  return wrapping(count) < 8 * sizeof(T);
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
  template <class T>
    requires(!std::same_as<T, bool> && requires(const T& a) { a + a; })
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(detail::wrapping(a) + detail::wrapping(b));
  }
};

struct Mul {
  template <class T>
    requires(!std::same_as<T, bool> && requires(const T& a) { a* a; })
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(detail::wrapping(a) * detail::wrapping(b));
  }
};

struct Min {
  template <class T>
    requires requires(const T& a) { a < a; }
  constexpr T operator()(const T& a, const T& b) const {
    return b < a || detail::is_nan(b) ? b : a;
  }
};

struct Max {
  template <class T>
    requires requires(const T& a) { a < a; }
  constexpr T operator()(const T& a, const T& b) const {
    return a < b || detail::is_nan(b) ? b : a;
  }
};

/// A sum, which the reduction divides by the number of PEs.
struct Mean {
  template <std::floating_point T>
  constexpr T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

struct BitAnd {
  template <class T>
    requires requires(const T& a) { a & a; }
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a & b);
  }
};

struct BitOr {
  template <class T>
    requires requires(const T& a) { a | a; }
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a | b);
  }
};

struct BitXor {
  template <class T>
    requires requires(const T& a) { a ^ a; }
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a ^ b);
  }
};

// The rest are for the elements of arrays alone.

struct Sub {
  template <class T>
    requires(!std::same_as<T, bool> && requires(const T& a) { a - a; })
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(detail::wrapping(a) - detail::wrapping(b));
  }
};

struct Div {
  template <class T>
    requires(!std::same_as<T, bool> && requires(const T& a) { a / a; })
  constexpr T operator()(const T& a, const T& b) const {
    if constexpr (detail::WrappingInteger<T>) {
      if (detail::is_minus_one(b)) return Sub{}(T{}, a);
    }
    return static_cast<T>(a / b);
  }
};

struct Rem {
  template <class T>
    requires(!std::same_as<T, bool> && requires(const T& a) { a % a; })
  constexpr T operator()(const T& a, const T& b) const {
    if constexpr (detail::WrappingInteger<T>) {
      if (detail::is_minus_one(b)) return T{};
    }
    return static_cast<T>(a % b);
  }
};

/// A count that is negative, or the width or more, shifts all of an integer's bits out.
struct Shl {
  template <class T>
    requires(!std::same_as<T, bool> && requires(const T& a) { a << a; })
  constexpr T operator()(const T& a, const T& b) const {
    if constexpr (detail::WrappingInteger<T>) {
      if (!detail::is_within_width(b)) return T{};
    }
    return static_cast<T>(detail::wrapping(a) << b);
  }
};

struct Shr {
  template <class T>
    requires(!std::same_as<T, bool> && requires(const T& a) { a >> a; })
  constexpr T operator()(const T& a, const T& b) const {
    if constexpr (detail::WrappingInteger<T>) {
      if (!detail::is_within_width(b)) return static_cast<T>(a >> (8 * sizeof(T) - 1) >> 1);
    }
    return static_cast<T>(a >> b);
  }
};

struct Store {
  template <class T>
  constexpr T operator()(const T& /*old*/, const T& given) const {
    return given;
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
inline constexpr Sub sub;
inline constexpr Div div;
inline constexpr Rem rem;
inline constexpr Shl shl;
inline constexpr Shr shr;
inline constexpr Store store;

}  // namespace op

namespace detail {

/// Counts from 1; 0 for a type that is not among them.
template <class T, class... Listed>
inline constexpr unsigned place_among = [] {
  unsigned place = 0;
  for (const bool same : {std::same_as<std::remove_cvref_t<T>, Listed>...}) {
    ++place;
    if (same) return place;
  }
  return 0U;
}();

/// Lets PEs check that they named the same reduction. It is 0 for the user's own.
template <class Op>
inline constexpr unsigned op_id = place_among<Op, op::Add, op::Mul, op::Min, op::Max, op::Mean,
                                              op::BitAnd, op::BitOr, op::BitXor>;

template <class Op>
concept IsMean = std::same_as<std::remove_cvref_t<Op>, op::Mean>;

template <class Op>
concept NotAssociative = place_among<Op, op::Sub, op::Div, op::Rem, op::Shl, op::Shr> != 0;

/// What an array can do to an element.
template <class Op>
concept UpdateOp =
    (op_id<Op> != 0 && !IsMean<Op>) || NotAssociative<Op> || std::same_as<Op, op::Store>;

/// For a collective reduction.
template <class Op, class Operand>
concept Combines = std::is_invocable_r_v<Operand, Op&, Operand, Operand> && !NotAssociative<Op>;

/// For a reduction that has no count to divide by.
template <class Op, class Operand>
concept Folds = Combines<Op, Operand> && !IsMean<Op>;

}  // namespace detail
}  // namespace lamellar
