#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <lamellar/detail/support/export.hpp>
#include <lamellar/op.hpp>

namespace lamellar::detail {

[[noreturn]] LAMELLAR_EXPORT void throw_does_not_fit(long double value, long double least,
                                                     long double most);

/// Whether an integer type can hold a number exactly.
template <std::integral To, class From>
constexpr bool fits(From value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::floating_point<From>) {
    return std::trunc(value) == value && value >= static_cast<From>(Limits::min()) &&
           value < std::ldexp(From{1}, Limits::digits);
  } else if constexpr (!std::integral<From>) {
    // In strict C++ the standard's comparisons refuse integers of 128 bits.
    return value <= From{Limits::max()} &&
           (std::same_as<From, Uint128> || value >= static_cast<From>(Limits::min()));
  } else {
    // Unary plus lets characters and bools be compared as numbers.
    return std::cmp_greater_equal(+value, +Limits::min()) &&
           std::cmp_less_equal(+value, +Limits::max());
  }
}

template <class From, class To>
concept ArgumentFor =
    std::convertible_to<From, To> ||
    (std::same_as<To, std::string> && std::convertible_to<From, std::string_view>);

/// An argument as the type of its parameter: itself where it has that type. Throws Error for a
/// number that an integer parameter cannot hold.
template <class To, ArgumentFor<To> From>
decltype(auto) convert(From&& value) {
  using Plain = std::remove_cvref_t<From>;
  if constexpr (std::same_as<Plain, To>) {
    return static_cast<const To&>(value);
  } else {
    if constexpr (std::integral<To> && (std::is_arithmetic_v<Plain> || WideInteger<Plain>)) {
      if (!fits<To>(value)) [[unlikely]] {
        throw_does_not_fit(static_cast<long double>(value), std::numeric_limits<To>::min(),
                           static_cast<long double>(std::numeric_limits<To>::max()));
      }
    }
    return static_cast<To>(std::forward<From>(value));
  }
}

/// One value for an element, converted as an argument is to a handler's parameter.
template <class T>
struct Given {
  Given(const T& given) : value(given) {}  // NOLINT(*-explicit-*)
  template <std::convertible_to<T> V>
  Given(const V& given) : value(convert<T>(given)) {}  // NOLINT(*-explicit-*)

  T value;
};

}  // namespace lamellar::detail
