#pragma once

#include <cstdint>

namespace lamellar::detail {

/// An atomic operation on a word of 4 or 8 bytes.
struct WordOp {
  enum class Kind : std::uint8_t { add, swap, compare_exchange };

  Kind kind;
  std::uint8_t width;
  std::uint64_t operand;
  std::uint64_t expected = 0;
};

}  // namespace lamellar::detail
