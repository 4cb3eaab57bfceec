#pragma once

#include <cstring>
#include <ranges>
#include <span>
#include <type_traits>

#include "backends/lamella.hpp"
#include "lib/containers/array/bucketing.hpp"

// How a bucket's offsets and values travel.
namespace lamellar::detail {

/// Of a bucket with that many offsets.
constexpr std::size_t operand_bytes(std::size_t operand_size, bool has_operand_each,
                                    std::size_t count) noexcept {
  return operand_size * (has_operand_each ? count : 1);
}

/// Calls `copy(in_bucket, in_list, bytes)` with byte offsets, for a bucket's values of that size.
/// `list` has their origins.
template <std::ranges::contiguous_range List, class Copy>
void copy_values(const List& list, std::size_t count, std::size_t size, Copy copy) {
  const std::span origins(list);
  if (origins.empty()) return copy(0, 0, count * size);
  const auto each = [&](auto bytes) {
    for (std::size_t i = 0; i < origins.size(); ++i) copy(i * bytes, origins[i] * bytes, bytes);
  };
  // A copy of a size that the compiler knows is one move.
  if (size == 8) return each(std::integral_constant<std::size_t, 8>());
  if (size == 4) return each(std::integral_constant<std::size_t, 4>());
  each(size);
}

/// Writes the offsets, and then one operand or one for each. `first` is that at the origin 0.
inline void write_bucket(Writer& out, const Bucket& bucket, Bytes first, bool has_operand_each) {
  const Offsets& offsets = bucket.offsets;
  out.write(offsets.data, offsets.count * offsets.width);
  if (!has_operand_each) return out.write(first.data(), first.size());
  std::byte* const to = out.claim(offsets.count * first.size());
  if (to == nullptr) return;
  copy_values(
      bucket.origins, offsets.count, first.size(),
      [to, from = first.data()](std::size_t in_bucket, std::size_t in_list, std::size_t bytes) {
        std::memcpy(to + in_bucket, from + in_list, bytes);
      });
}

}  // namespace lamellar::detail
