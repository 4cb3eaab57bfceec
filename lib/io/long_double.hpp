#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

// x86-64 keeps a `long double` as 80 bits and padding, and aarch64 as IEEE's 128 bits. A file that
// NumPy wrote does not say which it holds, so its numbers must.
namespace lamellar::detail {

inline constexpr int x87_digits = 64;

/// Whether numbers of 16 bytes each are plainly not in the format with that many significand bits.
inline bool is_foreign_long_double(std::span<const std::byte> bytes, int own_digits) noexcept {
  // Real data is all but always within the range of a double.
  const auto is_usual = [](unsigned exponent) { return exponent > 15'300 && exponent < 17'500; };
  bool any_is_only_x87 = false;
  for (; !bytes.empty(); bytes = bytes.subspan(16)) {
    std::array<std::uint64_t, 2> words{};
    std::memcpy(words.data(), bytes.data(), 16);
    const auto x87_exponent = static_cast<unsigned>(words[1] & 0x7fff);
    // The x87 stores its leading bit, which is set in all numbers but the smallest.
    if ((x87_exponent != 0) != (words[0] >> 63 != 0)) return own_digits == x87_digits;
    any_is_only_x87 |=
        is_usual(x87_exponent) && !is_usual(static_cast<unsigned>(words[1] >> 48 & 0x7fff));
  }
  return own_digits != x87_digits && any_is_only_x87;
}

}  // namespace lamellar::detail
