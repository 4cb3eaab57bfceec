#pragma once

#include <concepts>

namespace lamellar::detail {

/// For a condition that cannot be foreseen: integers are swapped with no branch.
template <std::swappable T>
[[gnu::always_inline]] inline void swap_if(bool is_wanted, T& one, T& other) {
  if constexpr (std::integral<T> && !std::same_as<T, bool>) {
    const auto difference = static_cast<T>((one ^ other) & -static_cast<T>(is_wanted));
    one ^= difference;
    other ^= difference;
  } else if (is_wanted) {
    std::ranges::swap(one, other);
  }
}

}  // namespace lamellar::detail
