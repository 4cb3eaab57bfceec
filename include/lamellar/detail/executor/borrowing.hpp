#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/future.hpp>

namespace lamellar::detail {

inline bool overlap(std::span<const std::byte> one, std::span<const std::byte> other) noexcept {
  constexpr std::less<> before;
  return before(one.data(), other.data() + other.size()) &&
         before(other.data(), one.data() + one.size());
}

/// Whether an operation reads some of the memory that it is to fill.
enum class Aliased : bool { no, yes };

/// The future of an operation that fills the caller's memory, which it borrows. `fill` starts it,
/// and is given either that memory or as much of the runtime's, from which the result is copied.
LAMELLAR_EXPORT Future<void> fill_borrowed(std::span<std::byte> target, Aliased aliased,
                                           FunctionRef<Future<void>(std::byte*)> fill);

}  // namespace lamellar::detail
