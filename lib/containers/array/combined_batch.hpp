#pragma once

#include <lamellar/detail/containers/array_operation.hpp>

// A batch with many more indices than its array has elements names each of them many times. Where
// those repeats can be combined, the caller counts them and sends each index once.
namespace lamellar::detail {

[[nodiscard]] bool is_worth_combining(ArrayRef array, const Operation& operation,
                                      const Indices& indices);

/// As `start_batch`, for inputs that stay as they are during the call.
Future<void> start_combined_batch(ArrayRef array, const Operation& operation,
                                  const Handler& handler, const Indices& indices,
                                  const std::byte* operand, std::byte* results);

}  // namespace lamellar::detail
