#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <unordered_map>

#include <lamellar/detail/messaging/team_state.hpp>
#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/detail/support/locks.hpp>

#include "lib/link/channel.hpp"
#include "lib/messaging/activity.hpp"

namespace lamellar::detail {

/// The teams that a PE belongs to.
class TeamTable final : public MessageCounter {
 public:
  TeamTable(Pe my_pe, const HostLayout& layout);

  [[nodiscard]] const HostLayout& layout() const noexcept { return layout_; }

  [[nodiscard]] TeamState& world() noexcept { return world_; }

  /// Every member adds a team before any sends on it.
  void add(const std::shared_ptr<TeamState>& team);
  void remove(TeamId id) noexcept;
  [[nodiscard]] bool has_teams() const noexcept { return count_ != 0; }

  /// For a batch, which pins its teams. Throws Error for an id that this PE does not know.
  [[nodiscard]] TeamState& find(TeamId id) { return id == TeamId::world ? world_ : find_team(id); }

  /// For a control message, which pins none and may outlive its team. Null if it has.
  [[nodiscard]] std::shared_ptr<TeamState> share(TeamId id) {
    return id == TeamId::world ? std::shared_ptr<TeamState>(std::shared_ptr<TeamState>(), &world_)
                               : share_team(id);
  }

  /// Calls `visit` with the world and each team, under the table's lock.
  void for_each(FunctionRef<void(const TeamState&)> visit);

  void count_sent(TeamId team_id, std::uint64_t messages) override {
    Activity::start(find(team_id), messages);
  }

 private:
  TeamState& find_team(TeamId id);
  std::shared_ptr<TeamState> share_team(TeamId id);

  TeamState world_;
  const HostLayout& layout_;
  SpinLock lock_{LockRank::team_table};
  std::unordered_map<TeamId, std::shared_ptr<TeamState>> teams_ LAMELLAR_GUARDED_BY(lock_);
  std::atomic<std::size_t> count_{0};
};

}  // namespace lamellar::detail
