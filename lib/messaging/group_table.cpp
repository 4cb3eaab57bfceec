#include "lib/messaging/group_table.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include <lamellar/error.hpp>

namespace lamellar::detail {

GroupTable::GroupTable(Pe my_pe, std::size_t num_pes) {
  world_.size = num_pes;
  world_.my_rank = my_pe;
  world_.world_pes.resize(num_pes);
  std::iota(world_.world_pes.begin(), world_.world_pes.end(), Pe{0});
}

Group& GroupTable::add(GroupId id, std::vector<Pe> world_pes) {
  const std::lock_guard lock(lock_);
  Group& group = others_[id];
  group.id = id;
  group.size = world_pes.size();
  group.world_pes = std::move(world_pes);
  group.my_rank = group.rank_of(world_.my_rank);
  group.messenger = world_.messenger;
  group.registry = world_.registry;
  group.world = world_.world;
  return group;
}

Group& GroupTable::find_other(GroupId id) {
  const std::lock_guard lock(lock_);
  if (const auto found = others_.find(id); found != others_.end()) return found->second;
  throw Error(fmt::format("a message names team {}, which this PE is not in",
                          static_cast<std::uint32_t>(id)));
}

Pe Group::rank_of(Pe world_pe) const noexcept {
  if (world_pe < size && world_pes[world_pe] == world_pe) return world_pe;
  return static_cast<Pe>(std::ranges::find(world_pes, world_pe) - world_pes.begin());
}

void Group::throw_bad_rank(Pe rank) const {
  // A negative number that was converted is easier to recognise with its sign.
  throw Error(fmt::format("there is no PE {}: the team has PEs 0 to {}",
                          static_cast<std::ptrdiff_t>(rank), size - 1));
}

}  // namespace lamellar::detail
