#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include <lamellar/error.hpp>
#include <lamellar/roles.hpp>

#include "lib/collectives/agreement.hpp"

namespace lamellar {
namespace {

constexpr std::array role_names{"scheduler", "server", "worker"};

struct RoleChoice {
  Role role{};
  std::optional<std::size_t> rank;
};

Role role_by_place(const World& world, std::size_t num_servers) {
  detail::require_same(team_state_of(world), detail::Call::make_roles, {{"servers", num_servers}});
  if (num_servers == 0 || num_servers + 2 > world.num_pes() || num_servers > world.num_pes()) {
    throw Error(fmt::format(
        "{} servers among {} PEs leave no {}: PE 0 is the scheduler, and there must be a server "
        "and a worker",
        static_cast<std::ptrdiff_t>(num_servers), world.num_pes(),
        num_servers == 0 ? "server" : "worker"));
  }
  return world.my_pe() == 0             ? Role::scheduler
         : world.my_pe() <= num_servers ? Role::server
                                        : Role::worker;
}

/// The PEs of one role, by rank.
std::vector<Pe> ranked(const std::vector<RoleChoice>& choices, std::size_t role) {
  const auto has_role = [role](const RoleChoice& choice) { return choice.role == Role(1 << role); };
  const Pe vacant = choices.size();
  std::vector<Pe> pes(static_cast<std::size_t>(std::ranges::count_if(choices, has_role)), vacant);
  for (Pe pe = 0; pe < choices.size(); ++pe) {
    const std::optional<std::size_t> rank = choices[pe].rank;
    if (!has_role(choices[pe]) || !rank) continue;
    if (*rank >= pes.size()) {
      throw Error(fmt::format("PE {} asked to be {} {}, but their ranks are 0 to {}", pe,
                              role_names.at(role), *rank, pes.size() - 1));
    }
    if (pes[*rank] != vacant) {
      throw Error(fmt::format("PEs {} and {} both asked to be {} {}", pes[*rank], pe,
                              role_names.at(role), *rank));
    }
    pes[*rank] = pe;
  }
  auto next = pes.begin();
  for (Pe pe = 0; pe < choices.size(); ++pe) {
    if (!has_role(choices[pe]) || choices[pe].rank) continue;
    next = std::find(next, pes.end(), vacant);
    *next = pe;
  }
  return pes;
}

}  // namespace

Roles::Roles(const World& world, std::size_t num_servers)
    : Roles(world, role_by_place(world, num_servers)) {}

Roles::Roles(const World& world, Role my_role, std::optional<std::size_t> preferred_rank)
    : world_(&world), role_(my_role) {
  const std::vector<RoleChoice> choices = world.all_gather(RoleChoice{my_role, preferred_rank});
  for (Pe pe = 0; pe < choices.size(); ++pe) {
    const auto bits = static_cast<unsigned>(choices[pe].role);
    if (!std::has_single_bit(bits) || bits >= teams_.size())
      throw Error(fmt::format("PE {} must choose exactly one role", pe));
  }
  for (std::size_t role = 0; role < pes_.size(); ++role) {
    pes_[role] = ranked(choices, role);
    if (role != 0 && pes_[role].empty()) {
      throw Error(
          fmt::format("the roles that the PEs chose leave no {}: there must be a server "
                      "and a worker",
                      role_names.at(role)));
    }
  }
  if (pes_[0].size() > 1) {
    throw Error(fmt::format("PEs {} and {} both chose to be the scheduler; there is at most one",
                            pes_[0][0], pes_[0][1]));
  }
  const std::vector<Pe> peers = pes(my_role);
  rank_ = static_cast<std::size_t>(std::ranges::find(peers, world.my_pe()) - peers.begin());
  for (std::size_t mask = 1; mask < teams_.size(); ++mask) {
    if (const std::vector<Pe> members = pes(Role(mask)); !members.empty())
      teams_[mask] = world.subteam(members);
  }
}

std::vector<Pe> Roles::pes(Role mask) const {
  std::vector<Pe> all;
  for (std::size_t role = 0; role < pes_.size(); ++role) {
    if ((static_cast<unsigned>(mask) >> role & 1) != 0)
      all.insert(all.end(), pes_[role].begin(), pes_[role].end());
  }
  return all;
}

std::optional<Team> Roles::team(Role mask) const {
  return teams_[static_cast<std::size_t>(mask) % teams_.size()];
}

}  // namespace lamellar
