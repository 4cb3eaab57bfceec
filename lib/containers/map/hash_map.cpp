#include <atomic>
#include <cmath>

#include <lamellar/detail/containers/map_part.hpp>
#include <lamellar/error.hpp>

#include "lib/support/posix.hpp"

namespace lamellar::detail {

// A share's standard deviation is at most the root of its mean.
std::size_t share_with_margin(std::size_t total, std::size_t shares) noexcept {
  if (shares == 1) return total;
  const std::size_t mean = total / shares;
  return mean + 5 * static_cast<std::size_t>(std::sqrt(static_cast<double>(mean)));
}

// Random, because keys that an earlier run wrote in its table's order would otherwise all land at
// one end of this run's.
std::uint64_t new_salt() noexcept {
  static std::atomic<std::uint64_t> next{random_bits()};
  return mix(next++) | 1;
}

void throw_unequal_key() {
  throw Error(
      "this key is not equal to itself, as one that holds a NaN is not, so it could never be "
      "found");
}

}  // namespace lamellar::detail
