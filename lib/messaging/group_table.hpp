#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include <lamellar/detail/group.hpp>
#include <lamellar/detail/spin_lock.hpp>

namespace lamellar::detail {

/// The groups that a PE belongs to.
class GroupTable {
 public:
  GroupTable(Pe my_pe, std::size_t num_pes);

  [[nodiscard]] Group& world() noexcept { return world_; }

  /// A group of these world PEs, this one among them. All add it before any sends on it.
  Group& add(GroupId id, std::vector<Pe> world_pes);

  /// Throws Error for an id that this PE does not know.
  [[nodiscard]] Group& find(GroupId id) { return id == GroupId::world ? world_ : find_other(id); }

 private:
  Group& find_other(GroupId id);

  Group world_;
  SpinLock lock_;
  std::map<GroupId, Group> others_;
};

}  // namespace lamellar::detail
