#pragma once

#include <cstddef>

#include <lamellar/detail/export.hpp>
#include <lamellar/detail/group.hpp>
#include <lamellar/detail/travel_traits.hpp>
#include <lamellar/pe.hpp>

namespace lamellar {

class Team;
class World;

/// Where a handler is running and who sent it. A handler gets one by taking `Context&` as its
/// first parameter. Ranks are those of the team that the message was sent on.
class Context {
 public:
  Context(detail::Group& group, Pe world_source) noexcept
      : group_(&group), world_source_(world_source) {}

  [[nodiscard]] Pe my_pe() const noexcept { return group_->my_rank; }
  [[nodiscard]] std::size_t num_pes() const noexcept { return group_->size; }
  [[nodiscard]] Pe source_pe() const noexcept { return group_->rank_of(world_source_); }
  [[nodiscard]] LAMELLAR_EXPORT Team team() const;
  [[nodiscard]] World& world() const noexcept { return *group_->world; }

 private:
  detail::Group* group_;
  Pe world_source_;
};

/// @cond
template <>
inline constexpr bool detail::is_view<Context> = true;
/// @endcond

}  // namespace lamellar
