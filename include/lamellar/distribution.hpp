#pragma once

#include <cstddef>
#include <cstdint>

#include <lamellar/error.hpp>

namespace lamellar {

/// How an array's elements are dealt to the members of its team.
class Distribution {
 public:
  enum class Kind : std::uint8_t { block, cyclic, block_cyclic, irregular };

  /// One contiguous part each, in rank order. The first `size % num_pes` PEs hold one more.
  static const Distribution block;
  /// Element `i` is on PE `i % num_pes`.
  static const Distribution cyclic;

  /// Element `i` is on PE `i / length % num_pes`. Throws Error for 0.
  static constexpr Distribution block_cyclic(std::size_t length) {
    if (length == 0) throw Error("Distribution::block_cyclic needs a length of at least 1");
    return length == 1 ? Distribution(Kind::cyclic, 1) : Distribution(Kind::block_cyclic, length);
  }

  /// One contiguous part each, in rank order, of the length that each PE gives. The lengths add up
  /// to the array's size.
  static constexpr Distribution irregular(std::size_t my_count) {
    return {Kind::irregular, my_count};
  }

  [[nodiscard]] constexpr Kind kind() const noexcept { return kind_; }
  /// What `block_cyclic` or `irregular` was given.
  [[nodiscard]] constexpr std::size_t length() const noexcept { return length_; }

  constexpr bool operator==(const Distribution&) const = default;

 private:
  constexpr Distribution(Kind kind, std::size_t length) : kind_(kind), length_(length) {}

  Kind kind_;
  std::size_t length_;
};

inline constexpr Distribution Distribution::block{Kind::block, 0};
inline constexpr Distribution Distribution::cyclic{Kind::cyclic, 1};

}  // namespace lamellar
