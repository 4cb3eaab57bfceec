#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <lamellar/world.hpp>

namespace lamellar {

/// A PE's job or, joined with `|`, a set of them.
enum class Role : std::uint8_t { scheduler = 1, server = 2, worker = 4 };

constexpr Role operator|(Role one, Role other) noexcept {
  return static_cast<Role>(static_cast<unsigned>(one) | static_cast<unsigned>(other));
}

/// Divides the world into at most one scheduler, servers and workers. The constructors are
/// collective, and throw Error on every PE if there would be no server or no worker.
class LAMELLAR_EXPORT Roles {
 public:
  /// PE 0 is the scheduler, the next `num_servers` are servers, and the rest are workers.
  Roles(const World& world, std::size_t num_servers);

  /// Each PE chooses its role, and may choose its rank in it. The others get the ranks that are
  /// left, in the order of their PEs. A rank that is chosen twice or is too large is an Error.
  Roles(const World& world, Role my_role, std::optional<std::size_t> preferred_rank = {});

  [[nodiscard]] Role role() const noexcept { return role_; }
  /// Among the PEs of the same role.
  [[nodiscard]] std::size_t rank() const noexcept { return rank_; }
  [[nodiscard]] std::size_t num_servers() const noexcept { return pes_[1].size(); }
  [[nodiscard]] std::size_t num_workers() const noexcept { return pes_[2].size(); }

  /// The world PEs with any of those roles: the scheduler, the servers, the workers, each by rank.
  [[nodiscard]] std::vector<Pe> pes(Role mask) const;

  /// Not collective. The team of `pes(mask)` in that order, if this PE is among them.
  [[nodiscard]] std::optional<Team> team(Role mask) const;

  [[nodiscard]] const World& world() const noexcept { return *world_; }

 private:
  const World* world_;
  Role role_;
  std::size_t rank_ = 0;
  std::array<std::vector<Pe>, 3> pes_;
  std::array<std::optional<Team>, 8> teams_;  // by mask
};

}  // namespace lamellar
