#pragma once

#include <cstddef>

#include <lamellar/detail/messaging/team_state.hpp>
#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/travel_traits.hpp>
#include <lamellar/pe.hpp>

namespace lamellar {

class Team;
class World;

/// Where a handler is running and who sent it. A handler gets one by taking `Context&` as its
/// first parameter. Ranks are those of the team that the message was sent on.
class Context {
 public:
  Context(detail::TeamState& team, Pe world_source) noexcept
      : team_state_(&team), world_source_(world_source) {}

  [[nodiscard]] Pe my_pe() const noexcept { return team_state_->my_rank; }
  [[nodiscard]] std::size_t num_pes() const noexcept { return team_state_->size; }
  [[nodiscard]] Pe source_pe() const noexcept { return team_state_->rank_of(world_source_); }
  [[nodiscard]] LAMELLAR_EXPORT Team team() const;
  [[nodiscard]] LAMELLAR_EXPORT World& world() const noexcept;

 private:
  detail::TeamState* team_state_;
  Pe world_source_;
};

/// @cond
template <>
inline constexpr bool detail::is_view<Context> = true;
/// @endcond

}  // namespace lamellar
