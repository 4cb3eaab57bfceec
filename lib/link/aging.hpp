#pragma once

#include <cstdint>
#include <utility>

namespace lamellar::detail {

/// Decides when a buffer that is not full has waited long enough, in ticks of the progress thread.
class Aging {
 public:
  /// A grid's buffers fill more slowly, since they hold headers for many PEs.
  static constexpr std::uint8_t ticks_on_grid = 16;

  /// At each tick that finds it unsent. True once it has stopped growing, or has been found by
  /// `patience` ticks before.
  bool is_due(std::uint64_t size, std::uint8_t patience) noexcept {
    const auto now = static_cast<std::uint32_t>(size);
    const bool has_grown = std::exchange(size_, now) != now;
    if (ticks_ >= patience || (ticks_ != 0 && !has_grown)) return true;
    ++ticks_;
    return false;
  }

 private:
  std::uint32_t size_ = 0;
  std::uint8_t ticks_ = 0;
};

}  // namespace lamellar::detail
