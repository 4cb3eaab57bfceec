#include "lib/messaging/group_table.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

namespace lamellar::detail {

GroupTable::GroupTable(Pe my_pe, std::size_t num_pes) {
  std::vector<Pe> all(num_pes);
  std::iota(all.begin(), all.end(), Pe{0});
  world_.enrol(std::move(all), my_pe);
}

void GroupTable::add(const std::shared_ptr<Group>& group) {
  const std::lock_guard lock(lock_);
  teams_.emplace(group->id, group);
  ++count_;
}

void GroupTable::remove(GroupId id) noexcept {
  const std::lock_guard lock(lock_);
  count_ -= teams_.erase(id);
}

std::shared_ptr<Group> GroupTable::share_team(GroupId id) {
  const std::lock_guard lock(lock_);
  const auto found = teams_.find(id);
  return found != teams_.end() ? found->second : nullptr;
}

void GroupTable::for_each(FunctionRef<void(const Group&)> visit) {
  const std::lock_guard lock(lock_);
  visit(world_);
  for (const auto& team : teams_) visit(*team.second);
}

Group& GroupTable::find_team(GroupId id) {
  const std::lock_guard lock(lock_);
  if (const auto found = teams_.find(id); found != teams_.end()) return *found->second;
  throw Error(fmt::format("a message names team {}, which this PE is not in",
                          static_cast<std::uint64_t>(id)));
}

void Group::enrol(std::vector<Pe> members, Pe my_pe) {
  world_pes = std::move(members);
  size = world_pes.size();
  by_world_pe.resize(size);
  std::iota(by_world_pe.begin(), by_world_pe.end(), Pe{0});
  std::ranges::sort(by_world_pe, {}, [this](Pe rank) { return world_pes[rank]; });
  my_rank = rank_of(my_pe);
}

Pe Group::rank_of(Pe world_pe) const noexcept {
  if (world_pe < size && world_pes[world_pe] == world_pe) return world_pe;
  const auto found = std::ranges::lower_bound(by_world_pe, world_pe, {},
                                              [this](Pe rank) { return world_pes[rank]; });
  return found != by_world_pe.end() && world_pes[*found] == world_pe ? *found : size;
}

void Group::throw_not_member() const {
  throw Error(
      fmt::format("world PE {} is not in this team, so it has no rank there and cannot "
                  "send or call collectives on it",
                  whole->my_rank));
}

void Group::throw_bad_rank(Pe rank) const {
  // A negative number that was converted is easier to recognise with its sign.
  throw Error(fmt::format("there is no PE {}: the team has PEs 0 to {}",
                          static_cast<std::ptrdiff_t>(rank), size - 1));
}

}  // namespace lamellar::detail
