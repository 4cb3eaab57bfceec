#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <lamellar/detail/containers/layout.hpp>
#include <lamellar/detail/support/striped_lock.hpp>

namespace lamellar::detail {

/// Locates a few hundred indices with vector instructions, and can sort them by owner in one pass
/// for each member. With few members that beats dealing them one by one, where each waits for the
/// cursor that the one before it moved.
class SimdPartitioner {
 public:
  static constexpr std::size_t capacity = 512;

  /// Whether this CPU has the instructions, and the layout's indices fit them.
  static bool suits(const Layout& layout) noexcept;

  /// Up to so many members, `take` pays.
  static std::size_t most_passes() noexcept;

  /// Finds where each of up to `capacity` indices is, once `first_index` has been added.
  void load(const Layout& layout, std::span<const std::uint64_t> indices,
            std::size_t first_index) noexcept;

  LocationIn<std::uint32_t> operator[](std::size_t position) const noexcept {
    return {owners_[position], offsets_[position]};
  }

  /// Gives each of a member's offsets the owner `first + find(offset)`.
  void split(std::uint32_t owner, StripedLock::Finder find, std::uint32_t first) noexcept;

  /// Appends the offsets that a member owns, and if `origins` is not null their positions, counted
  /// from `origin`. Gives their number. Both lists need room for `capacity` more.
  template <class Offset>
  std::size_t take(std::uint32_t owner, Offset* offsets, std::uint32_t* origins,
                   std::uint32_t origin) noexcept;

 private:
  alignas(64) std::array<std::uint32_t, capacity> owners_{};
  alignas(64) std::array<std::uint32_t, capacity> offsets_{};
  std::size_t size_ = 0;
  const std::uint64_t* next_ = nullptr;  // where the indices after these would be
  std::size_t passes_ = 0;               // since the last `load`
};

/// Whether any index is `bound` or more, for a bound of at most 2^63.
bool any_reaches(std::span<const std::uint64_t> indices, std::uint64_t bound) noexcept;

}  // namespace lamellar::detail
