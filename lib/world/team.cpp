#include <algorithm>

#include <fmt/format.h>

#include <lamellar/world.hpp>

#include "lib/collectives/barrier.hpp"
#include "lib/collectives/quiescence.hpp"
#include "lib/collectives/text_lines.hpp"
#include "lib/objects/teams.hpp"
#include "lib/support/hash.hpp"
#include "lib/world/runtime.hpp"

namespace lamellar {

Team Context::team() const { return Team(*group_); }

std::optional<Pe> Team::team_pe(Pe world_pe) const noexcept {
  const Pe rank = group_->rank_of(world_pe);
  return rank < group_->size ? std::optional(rank) : std::nullopt;
}

void Team::wait_all(detail::Where where) const {
  const detail::WaitSite site("wait_all", where);
  detail::wait_all(*group_);
}

void Team::quiesce(detail::Where where) const {
  const detail::WaitSite site("quiesce", where);
  detail::quiesce(*group_, detail::Call::quiesce);
}

void detail::TeamCollectives::barrier(Where where) const {
  const detail::WaitSite site("barrier", where);
  detail::barrier(*group_, {});
}

Future<void> detail::TeamCollectives::async_barrier() const {
  return detail::async_barrier(*group_);
}

Team Team::split(std::int64_t color, std::int64_t key, detail::Where where) const {
  const detail::WaitSite site("split", where);
  return *detail::split_team(*this, color, key);  // NOLINT(bugprone-unchecked-optional-access)
}

Team Team::split_by_host() const {
  return split(static_cast<std::int64_t>(runtime_of(*group_->world).first_pe_on_host()));
}

std::optional<Team> Team::subteam(StridedArch arch) const {
  // One rank more than the team has is enough to be refused.
  std::vector<Pe> ranks(std::min(arch.count, num_pes() + 1));
  for (std::size_t i = 0; i < ranks.size(); ++i) ranks[i] = arch.start + i * arch.stride;
  return team_of(ranks);
}

std::optional<Team> Team::team_of(std::span<const Pe> ranks) const {
  const std::uint64_t hash =
      detail::stable_hash({reinterpret_cast<const char*>(ranks.data()), ranks.size_bytes()});
  detail::barrier(*group_, {.size = hash % detail::Step::ones(detail::Step::size_bits),
                            .call = detail::Call::subteam});
  std::vector<bool> listed(num_pes());
  for (const Pe rank : ranks) {
    if (rank >= num_pes()) group_->throw_bad_rank(rank);
    if (listed[rank]) throw Error(fmt::format("subteam lists PE {} twice", rank));
    listed[rank] = true;
  }
  return detail::split_team(*this, listed[my_pe()] ? std::optional(0) : std::nullopt,
                            std::ranges::find(ranks, my_pe()) - ranks.begin());
}

void Team::visit_lines(const std::filesystem::path& path,
                       detail::FunctionRef<void(std::string_view)> visit) const {
  detail::for_each_line(*group_, path, visit);
}

}  // namespace lamellar
