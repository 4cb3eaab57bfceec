#include <algorithm>
#include <bit>

#include <fmt/format.h>
#include <fmt/ranges.h>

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

Role role_by_place(const World& world, std::size_t num_servers, std::size_t group_size) {
  detail::require_same(team_state_of(world), detail::Call::make_roles,
                       {{"servers", num_servers}, {"instances", group_size}});
  const std::size_t others = world.num_pes() - 1;
  if (group_size == 0 || others % group_size != 0) {
    throw Error(fmt::format("the {} PEs beside the scheduler do not make groups of {} instances",
                            others, static_cast<std::ptrdiff_t>(group_size)));
  }
  if (num_servers == 0 || num_servers >= others / group_size) {
    throw Error(fmt::format(
        "{} servers{} among {} PEs leave no {}: PE 0 is the scheduler, and there must be a server "
        "and a worker",
        static_cast<std::ptrdiff_t>(num_servers),
        group_size == 1 ? "" : fmt::format(" of {} instances", group_size), world.num_pes(),
        num_servers == 0 ? "server" : "worker"));
  }
  return world.my_pe() == 0                          ? Role::scheduler
         : world.my_pe() <= num_servers * group_size ? Role::server
                                                     : Role::worker;
}

bool is_among(std::size_t role, Role mask) {
  return (static_cast<unsigned>(mask) >> role & 1) != 0;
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

std::string detail::names_in(Role role) {
  std::vector<const char*> names;
  for (std::size_t each = 0; each < role_names.size(); ++each) {
    if (is_among(each, role)) names.push_back(role_names.at(each));
  }
  return names.empty() ? "none" : fmt::to_string(fmt::join(names, "|"));
}

Roles::Roles(const World& world, std::size_t num_servers)
    : Roles(world, num_servers, Instances{}) {}

Roles::Roles(const World& world, std::size_t num_servers, Instances instances)
    : Roles(world, role_by_place(world, num_servers, instances.count), {}, instances) {}

Roles::Roles(const World& world, Role my_role, std::optional<std::size_t> preferred_rank)
    : Roles(world, my_role, preferred_rank, Instances{}) {}

Roles::Roles(const World& world, Role my_role, std::optional<std::size_t> preferred_rank,
             Instances instances)
    : world_(&world),
      role_(my_role),
      preferred_rank_(preferred_rank),
      group_size_(instances.count) {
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
  const auto place =
      static_cast<std::size_t>(std::ranges::find(peers, world.my_pe()) - peers.begin());
  rank_ = place / group_size_;
  instance_ = place % group_size_;
  teams_ = make_teams({});
  for (std::size_t instance = 0; instance < group_size_; ++instance)
    instance_teams_.push_back(group_size_ == 1 ? teams_ : make_teams(instance));
}

Roles::TeamsByMask Roles::make_teams(std::optional<std::size_t> instance) const {
  TeamsByMask teams;
  for (std::size_t mask = 1; mask < teams.size(); ++mask) {
    if (const std::vector<Pe> listed = members(Role(mask), instance); !listed.empty())
      teams[mask] = world_->subteam(listed);
  }
  return teams;
}

std::vector<Pe> Roles::members(Role mask, std::optional<std::size_t> instance) const {
  std::vector<Pe> all;
  for (std::size_t role = 0; role < pes_.size(); ++role) {
    for (std::size_t place = 0; is_among(role, mask) && place < pes_[role].size(); ++place) {
      if (!instance || role == 0 || place % group_size_ == instance)
        all.push_back(pes_[role][place]);
    }
  }
  return all;
}

void Roles::check_instance(std::size_t instance) const {
  if (instance < group_size_) return;
  throw Error(fmt::format("there is no instance {}: each group has {}",
                          static_cast<std::ptrdiff_t>(instance), group_size_));
}

Pe Roles::pe(Role role, std::size_t rank, std::size_t instance) const {
  check_instance(instance);
  const auto bits = static_cast<unsigned>(role);
  if (!std::has_single_bit(bits) || bits >= teams_.size())
    throw Error(fmt::format("a PE has exactly one role, not {}", to_string(role)));
  const std::vector<Pe>& listed = pes_.at(static_cast<std::size_t>(std::countr_zero(bits)));
  const std::size_t step = role == Role::scheduler ? 1 : group_size_;
  if (rank >= listed.size() / step) {
    throw Error(fmt::format("there is no {} {}: the job has {}", to_string(role),
                            static_cast<std::ptrdiff_t>(rank), listed.size() / step));
  }
  return listed[rank * step + instance % step];
}

std::vector<Pe> Roles::pes(Role mask) const { return members(mask, {}); }

std::optional<Team> Roles::team(Role mask) const {
  return teams_[static_cast<std::size_t>(mask) % teams_.size()];
}

std::optional<Team> Roles::team(Role mask, std::size_t instance) const {
  check_instance(instance);
  return instance_teams_[instance][static_cast<std::size_t>(mask) % teams_.size()];
}

}  // namespace lamellar
