#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <vector>

#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/locks.hpp>

namespace lamellar::detail {

/// The most locks that one container's part is divided among.
inline constexpr std::size_t most_stripes = 256;

/// The spin locks of some elements, which are dealt to them a few KiB at a time. A thread that
/// holds one never waits for another.
class StripedLock {
 public:
  StripedLock() = default;
  /// `count` is a power of two.
  LAMELLAR_EXPORT StripedLock(std::size_t count, std::size_t element_size);

  /// Has the first lock stand for all, or undoes that. None may be held.
  void set_whole(bool is_whole) noexcept { finder_.mask = is_whole ? 0 : stripes_.size() - 1; }

  /// Gives the stripe of an element's offset.
  struct Finder {
    std::size_t operator()(std::size_t offset) const noexcept { return offset >> shift & mask; }

    unsigned shift = 0;
    std::size_t mask = 0;
  };

  [[nodiscard]] std::size_t size() const noexcept { return finder_.mask + 1; }
  [[nodiscard]] Finder finder() const noexcept { return finder_; }

  SpinLock& operator[](std::size_t stripe) noexcept { return stripes_[stripe].lock; }
  SpinLock& of(std::size_t offset) noexcept { return (*this)[finder_(offset)]; }
  /// Where there is only one.
  SpinLock& whole() noexcept {
    LAMELLAR_ASSERT(size() == 1);
    return (*this)[0];
  }

  /// Calls `use(offset, count)` for each piece of those elements, under its lock.
  template <std::invocable<std::size_t, std::size_t> Use>
  void for_each_piece(std::size_t first, std::size_t count, Use use) {
    for (const std::size_t end = first + count; first < end;) {
      const std::size_t edge = ((first >> finder_.shift) + 1) << finder_.shift;
      const std::size_t next = size() == 1 ? end : std::min(end, edge);
      const ScopedLock lock(of(first));
      use(first, next - first);
      first = next;
    }
  }

 private:
  struct alignas(64) Stripe {
    SpinLock lock{LockRank::array_part};
  };

  Finder finder_;
  std::vector<Stripe> stripes_ = std::vector<Stripe>(1);
};

}  // namespace lamellar::detail
