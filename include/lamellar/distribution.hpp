#pragma once

#include <cstddef>
#include <cstdint>

#include <lamellar/error.hpp>

namespace lamellar {

namespace detail {
/// What a Distribution holds.
struct DistributionSpec {
  enum class Kind : std::uint8_t { block, cyclic, block_cyclic, irregular };

  Kind kind;
  std::size_t length;  ///< What `block_cyclic` or `irregular` was given.

  constexpr bool operator==(const DistributionSpec&) const = default;
};
}  // namespace detail

/// How an array's elements are dealt to the members of its team.
class Distribution {
  using Kind = detail::DistributionSpec::Kind;

 public:
  /// One contiguous part each, in rank order. The first `size % num_pes` PEs hold one more.
  static const Distribution block;
  /// Element `i` is on PE `i % num_pes`.
  static const Distribution cyclic;

  /// Element `i` is on PE `i / length % num_pes`. Throws Error for 0.
  [[nodiscard]] static constexpr Distribution block_cyclic(std::size_t length) {
    if (length == 0) throw Error("Distribution::block_cyclic needs a length of at least 1");
    return length == 1 ? Distribution(Kind::cyclic, 1) : Distribution(Kind::block_cyclic, length);
  }

  /// One contiguous part each, in rank order, of the length that each PE gives. The lengths add up
  /// to the array's size.
  [[nodiscard]] static constexpr Distribution irregular(std::size_t my_count) {
    return {Kind::irregular, my_count};
  }

  /// Not public.
  friend constexpr detail::DistributionSpec spec_of(Distribution distribution) noexcept {
    return distribution.spec_;
  }

  constexpr bool operator==(const Distribution&) const = default;

 private:
  constexpr Distribution(Kind kind, std::size_t length) : spec_{kind, length} {}

  detail::DistributionSpec spec_;
};

inline constexpr Distribution Distribution::block{Kind::block, 0};
inline constexpr Distribution Distribution::cyclic{Kind::cyclic, 1};

}  // namespace lamellar
