#include <lamellar/team.hpp>

#include "lib/collectives/collectives.hpp"
#include "lib/collectives/quiescence.hpp"
#include "lib/collectives/text_lines.hpp"

namespace lamellar {

Team Context::team() const { return Team(*group_); }

std::optional<Pe> Team::team_pe(Pe world_pe) const noexcept {
  const Pe rank = group_->rank_of(world_pe);
  return rank < group_->size ? std::optional(rank) : std::nullopt;
}

void Team::wait_all() const { detail::wait_all(*group_); }
void Team::quiesce() const { detail::quiesce(*group_, detail::Call::quiesce); }

void Team::barrier() const { detail::barrier(*group_, {}); }

Future<void> Team::async_barrier() const { return detail::async_barrier(*group_); }

void Team::visit_lines(const std::filesystem::path& path,
                       detail::FunctionRef<void(std::string_view)> visit) const {
  detail::for_each_line(*group_, path, visit);
}

}  // namespace lamellar
