#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>

namespace lamellar::detail {

/// An element type as NumPy names it.
struct NpyType {
  char kind;  ///< One of b, i, u, f and c, or V for bytes that NumPy has no type for.
  std::size_t size;
  bool has_any_sign = false;  ///< As `char` has, whose sign depends on the CPU.

  /// Whether a file's elements can be loaded as this type.
  [[nodiscard]] constexpr bool accepts(NpyType stored) const noexcept {
    return size == stored.size &&
           (kind == stored.kind || (has_any_sign && (stored.kind == 'i' || stored.kind == 'u')));
  }
};

template <class T>
concept Complex =
    std::floating_point<typename T::value_type> &&
    sizeof(T) == 2 * sizeof(typename T::value_type) && requires(const T& number) { number.imag(); };

template <class T>
inline constexpr NpyType npy_type{std::same_as<T, bool>                  ? 'b'
                                  : std::floating_point<T>               ? 'f'
                                  : Complex<T>                           ? 'c'
                                  : !std::integral<T> || (sizeof(T) > 8) ? 'V'
                                  : std::is_signed_v<T>                  ? 'i'
                                                                         : 'u',
                                  sizeof(T), std::same_as<T, char> || std::same_as<T, wchar_t>};

}  // namespace lamellar::detail
