#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <lamellar/detail/containers/array_operation.hpp>

// Sorts the indices of a batch operation by owner.
namespace lamellar::detail {

/// Every `step`-th stripe of a part.
struct StripeSet {
  std::size_t first = 0;
  std::size_t step = 1;
};

/// Some of the indices that one member owns.
struct Bucket {
  Pe owner = 0;
  Offsets offsets;
  /// If asked for, where each was in the list, less `first_origin`. Empty where they were in a row.
  std::span<const std::uint32_t> origins;
  std::size_t first_origin = 0;
  StripeSet stripes{};  ///< In which all its offsets lie.
};

/// How many tasks share a list of that length.
std::size_t tasks_for(const TeamState& team, std::size_t count);

using IndexBlock = std::span<const std::uint64_t>;

/// Calls `visit(position, block)` with the indices from `begin` up to `end`, as 64 bits each.
void for_each_block(const Indices& indices, std::size_t begin, std::size_t end,
                    FunctionRef<void(std::size_t, IndexBlock)> visit);

enum class Origins : std::uint8_t { dropped, kept };

/// Throws Error, naming the first index that is out of range.
void check_range(ArrayRef array, const Indices& indices);

/// Gives every index to `deliver` in one bucket or another, from several tasks if they are many. A
/// bucket's message fits a buffer if each element adds `value_size` bytes.
void for_each_bucket(ArrayRef array, const Indices& indices, Origins origins,
                     std::size_t value_size, FunctionRef<void(const Bucket&)> deliver);

}  // namespace lamellar::detail
