#include "lib/messaging/team_table.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

namespace lamellar::detail {

TeamTable::TeamTable(Pe my_pe, const HostLayout& layout) : layout_(layout) {
  world_.size = layout.num_pes();
  world_.my_rank = my_pe;
  world_.world_pes = world_.by_world_pe = layout.all_pes();
}

void TeamTable::add(const std::shared_ptr<TeamState>& team) {
  const ScopedLock lock(lock_);
  teams_.emplace(team->id, team);
  ++count_;
}

void TeamTable::remove(TeamId id) noexcept {
  const ScopedLock lock(lock_);
  count_ -= teams_.erase(id);
}

std::shared_ptr<TeamState> TeamTable::share_team(TeamId id) {
  const ScopedLock lock(lock_);
  const auto found = teams_.find(id);
  return found != teams_.end() ? found->second : nullptr;
}

void TeamTable::for_each(FunctionRef<void(const TeamState&)> visit) {
  const ScopedLock lock(lock_);
  visit(world_);
  for (const auto& team : teams_) visit(*team.second);
}

TeamState& TeamTable::find_team(TeamId id) {
  const ScopedLock lock(lock_);
  if (const auto found = teams_.find(id); found != teams_.end()) return *found->second;
  throw Error(fmt::format("a message names team {}, which this PE is not in",
                          static_cast<std::uint64_t>(id)));
}

void TeamState::enrol(std::vector<Pe> members, Pe my_pe) {
  size = members.size();
  storage = std::move(members);
  storage.resize(2 * size);
  world_pes = std::span(storage).first(size);
  const std::span ranks = std::span(storage).last(size);
  std::iota(ranks.begin(), ranks.end(), Pe{0});
  std::ranges::sort(ranks, {}, [this](Pe rank) { return world_pes[rank]; });
  by_world_pe = ranks;
  my_rank = search_rank(my_pe);
}

Pe TeamState::search_rank(Pe world_pe) const noexcept {
  if (world_pe < size && world_pes[world_pe] == world_pe) return world_pe;
  const auto found = std::ranges::lower_bound(by_world_pe, world_pe, {},
                                              [this](Pe rank) { return world_pes[rank]; });
  return found != by_world_pe.end() && world_pes[*found] == world_pe ? *found : size;
}

void TeamState::throw_not_member() const {
  throw Error(
      fmt::format("world PE {} is not in this team, so it has no rank there and cannot "
                  "send or call collectives on it",
                  whole->my_rank));
}

void TeamState::throw_bad_rank(Pe rank) const {
  // A negative number that was converted is easier to recognise with its sign.
  throw Error(fmt::format("there is no PE {}: the team has PEs 0 to {}",
                          static_cast<std::ptrdiff_t>(rank), size - 1));
}

}  // namespace lamellar::detail
