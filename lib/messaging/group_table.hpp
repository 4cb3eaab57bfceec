#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <unordered_map>

#include <lamellar/detail/function_ref.hpp>
#include <lamellar/detail/group.hpp>
#include <lamellar/detail/spin_lock.hpp>

namespace lamellar::detail {

/// The groups that a PE belongs to.
class GroupTable {
 public:
  GroupTable(Pe my_pe, std::size_t num_pes);

  [[nodiscard]] Group& world() noexcept { return world_; }

  /// Every member adds a group before any sends on it.
  void add(const std::shared_ptr<Group>& group);
  void remove(GroupId id) noexcept;
  [[nodiscard]] bool has_teams() const noexcept { return count_ != 0; }

  /// For a batch, which pins its groups. Throws Error for an id that this PE does not know.
  [[nodiscard]] Group& find(GroupId id) { return id == GroupId::world ? world_ : find_team(id); }

  /// For a control message, which pins none and may outlive its team. Null if it has.
  [[nodiscard]] std::shared_ptr<Group> share(GroupId id) {
    return id == GroupId::world ? std::shared_ptr<Group>(std::shared_ptr<Group>(), &world_)
                                : share_team(id);
  }

  /// Calls `visit` with the world and each team, under the table's lock.
  void for_each(FunctionRef<void(const Group&)> visit);

 private:
  Group& find_team(GroupId id);
  std::shared_ptr<Group> share_team(GroupId id);

  Group world_;
  SpinLock lock_;
  std::unordered_map<GroupId, std::shared_ptr<Group>> teams_;
  std::atomic<std::size_t> count_{0};
};

}  // namespace lamellar::detail
