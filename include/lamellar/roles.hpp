#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <lamellar/world.hpp>

namespace lamellar {

/// A PE's job or, joined with `|`, a set of them.
enum class Role : std::uint8_t { scheduler = 1, server = 2, worker = 4 };

constexpr Role operator|(Role one, Role other) noexcept {
  return static_cast<Role>(static_cast<unsigned>(one) | static_cast<unsigned>(other));
}

namespace detail {
[[nodiscard]] LAMELLAR_EXPORT std::string names_in(Role role);
}  // namespace detail

/// Such as "server", or "server|worker". As a template it gives way to a program's own function.
template <std::same_as<Role> R>
[[nodiscard]] std::string to_string(R role) {
  return detail::names_in(role);
}

/// How many consecutive PEs make up each server and each worker.
struct Instances {
  std::size_t count = 1;
};

/// Divides the world into at most one scheduler, servers and workers. The constructors are
/// collective, and throw Error on every PE if there would be no server or no worker.
class LAMELLAR_EXPORT Roles {
 public:
  /// PE 0 is the scheduler, the next `num_servers` are servers, and the rest are workers.
  Roles(const World& world, std::size_t num_servers);

  /// The same, where each server and each worker is a group of PEs, its instances. Ranks and counts
  /// are then those of groups.
  Roles(const World& world, std::size_t num_servers, Instances instances);

  /// Each PE chooses its role, and may choose its rank in it. The others get the ranks that are
  /// left, in the order of their PEs. A rank that is chosen twice or is too large is an Error.
  Roles(const World& world, Role my_role, std::optional<std::size_t> preferred_rank = {});

  [[nodiscard]] Role role() const noexcept { return role_; }
  /// Among the groups of the same role.
  [[nodiscard]] std::size_t rank() const noexcept { return rank_; }
  /// The rank that this PE asked for, if it did.
  [[nodiscard]] std::optional<std::size_t> preferred_rank() const noexcept {
    return preferred_rank_;
  }
  /// This PE's place in its group; 0 for the scheduler.
  [[nodiscard]] std::size_t instance() const noexcept { return instance_; }
  [[nodiscard]] std::size_t group_size() const noexcept { return group_size_; }
  [[nodiscard]] std::size_t num_servers() const noexcept { return pes_[1].size() / group_size_; }
  [[nodiscard]] std::size_t num_workers() const noexcept { return pes_[2].size() / group_size_; }

  /// A world PE. The scheduler stands for all of its instances. Throws Error if there is none.
  [[nodiscard]] Pe pe(Role role, std::size_t rank, std::size_t instance = 0) const;

  /// The world PEs with any of those roles: the scheduler, the servers, the workers, each by rank
  /// and then by instance.
  [[nodiscard]] std::vector<Pe> pes(Role mask) const;

  /// Not collective. The team of `pes(mask)` in that order, if this PE is among them.
  [[nodiscard]] std::optional<Team> team(Role mask) const;
  /// The same with only that instance of each group. Throws Error if there is no such instance.
  [[nodiscard]] std::optional<Team> team(Role mask, std::size_t instance) const;

  [[nodiscard]] const World& world() const noexcept { return *world_; }

 private:
  using TeamsByMask = std::array<std::optional<Team>, 8>;

  Roles(const World& world, Role my_role, std::optional<std::size_t> preferred_rank,
        Instances instances);

  [[nodiscard]] std::vector<Pe> members(Role mask, std::optional<std::size_t> instance) const;
  [[nodiscard]] TeamsByMask make_teams(std::optional<std::size_t> instance) const;
  void check_instance(std::size_t instance) const;

  const World* world_;
  Role role_;
  std::optional<std::size_t> preferred_rank_;
  std::size_t group_size_;
  std::size_t rank_ = 0;
  std::size_t instance_ = 0;
  std::array<std::vector<Pe>, 3> pes_;
  TeamsByMask teams_;
  std::vector<TeamsByMask> instance_teams_;
};

}  // namespace lamellar
