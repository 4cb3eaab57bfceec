#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include <lamellar/distribution.hpp>
#include <lamellar/pe.hpp>

namespace lamellar::detail {

/// Divides numbers below 2^63 by one divisor, with a multiplication (Granlund and Montgomery).
class Divisor {
  __extension__ using Wide = unsigned __int128;

 public:
  explicit Divisor(std::uint64_t divisor) noexcept
      : shift_(static_cast<unsigned>(std::bit_width(divisor - 1))),
        multiplier_(
            static_cast<std::uint64_t>(((Wide{1} << (63 + shift_)) + divisor - 1) / divisor)) {}

  [[nodiscard]] std::uint64_t divide(std::uint64_t number) const noexcept {
    return static_cast<std::uint64_t>(Wide{multiplier_} * (number << 1) >> 64) >> shift_;
  }

 private:
  unsigned shift_;
  std::uint64_t multiplier_;
};

/// Where an element is.
struct Location {
  Pe owner;
  std::size_t offset;
};

/// Maps an array's indices to its members' parts and back.
class Layout {
 public:
  Layout(std::size_t size, std::size_t members, Distribution distribution) noexcept
      : size_(size),
        members_(members),
        share_(size / members),
        longer_(size % members),
        kind_(distribution.kind()),
        by_members_(members),
        by_short_(std::max<std::size_t>(share_, 1)),
        by_long_(share_ + 1) {}

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t members() const noexcept { return members_; }
  [[nodiscard]] std::size_t local_size(Pe rank) const noexcept {
    return share_ + (rank < longer_ ? 1 : 0);
  }
  [[nodiscard]] std::size_t largest_part() const noexcept { return local_size(0); }

  /// Calls `use` with a function from index to Location, so that a loop can hold the one it needs.
  /// The function owns what it reads, which lets the loop keep that in registers.
  template <class Use>
  decltype(auto) with_locator(Use use) const {
    if (kind_ == Distribution::Kind::cyclic) {
      return use([members = members_, by = by_members_](std::size_t index) {
        const std::size_t offset = by.divide(index);
        return Location{index - offset * members, offset};
      });
    }
    if (longer_ == 0) {
      return use([share = share_, by = by_short_](std::size_t index) {
        const Pe owner = by.divide(index);
        return Location{owner, index - owner * share};
      });
    }
    return use([self = *this](std::size_t index) {
      // Among the longer parts the first is right and the larger, and after them the second.
      const Pe owner = std::max(self.by_long_.divide(index),
                                self.by_short_.divide(index - std::min(index, self.longer_)));
      return Location{owner, index - self.block_start(owner)};
    });
  }

  [[nodiscard]] Location locate(std::size_t index) const noexcept {
    return with_locator([index](auto locator) { return locator(index); });
  }

  [[nodiscard]] std::size_t index_of(Location location) const noexcept {
    return kind_ == Distribution::Kind::cyclic ? location.offset * members_ + location.owner
                                               : block_start(location.owner) + location.offset;
  }

 private:
  [[nodiscard]] std::size_t block_start(Pe rank) const noexcept {
    return rank * share_ + std::min(rank, longer_);
  }

  std::size_t size_;
  std::size_t members_;
  std::size_t share_;   // of a member that is not one of the longer
  std::size_t longer_;  // how many members hold one more
  Distribution::Kind kind_;
  Divisor by_members_;
  Divisor by_short_;
  Divisor by_long_;
};

}  // namespace lamellar::detail
