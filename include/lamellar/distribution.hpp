#pragma once

#include <cstdint>

namespace lamellar {

/// How an array's elements are dealt to the members of its team.
class Distribution {
 public:
  enum class Kind : std::uint8_t { block, cyclic };

  /// One contiguous part each, in rank order. The first `size % num_pes` PEs hold one more.
  static const Distribution block;
  /// Element `i` is on PE `i % num_pes`.
  static const Distribution cyclic;

  [[nodiscard]] constexpr Kind kind() const noexcept { return kind_; }

  constexpr bool operator==(const Distribution&) const = default;

 private:
  constexpr explicit Distribution(Kind kind) : kind_(kind) {}

  Kind kind_;
};

inline constexpr Distribution Distribution::block{Kind::block};
inline constexpr Distribution Distribution::cyclic{Kind::cyclic};

}  // namespace lamellar
