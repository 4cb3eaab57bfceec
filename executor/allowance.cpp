#include "executor/allowance.hpp"

#include <algorithm>
#include <cmath>

namespace lamellar::detail {

bool Allowance::holds(std::size_t used, std::size_t step) noexcept {
  constexpr Seconds first_patience = std::chrono::milliseconds(20);
  if (patience_ == never) patience_ = deadline_after(first_patience * std::pow(1.5, growths_));
  if (Clock::now() < patience_) return true;
  ++growths_;
  limit_ =
      most_ == 0 ? used + std::max(first_, step) : std::max(std::min(2 * used, most_), used + 1);
  patience_ = never;
  return false;
}

}  // namespace lamellar::detail
