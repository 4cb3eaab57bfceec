#include <algorithm>

#include <fmt/format.h>

#include <lamellar/error.hpp>
#include <lamellar/team.hpp>

#include "lib/collectives/barrier.hpp"
#include "lib/collectives/quiescence.hpp"
#include "lib/collectives/signature.hpp"
#include "lib/objects/team_split.hpp"
#include "lib/support/hash.hpp"

namespace lamellar {

Team Context::team() const { return Team(*team_state_); }

std::optional<Pe> Team::team_pe(Pe world_pe) const noexcept {
  const Pe rank = team_state_->rank_of(world_pe);
  return rank < team_state_->size ? std::optional(rank) : std::nullopt;
}

void Team::wait_all(detail::Where where) const {
  const detail::WaitSite site("wait_all", where);
  detail::wait_all(*team_state_);
}

void Team::quiesce(detail::Where where) const {
  const detail::WaitSite site("quiesce", where);
  detail::quiesce(*team_state_, detail::Call::quiesce);
}

void detail::TeamCollectives::barrier(Where where) const { detail::barrier(*team_state_, where); }

Future<void> detail::TeamCollectives::async_barrier() const {
  return detail::async_barrier(*team_state_);
}

Team Team::split(std::int64_t color, std::int64_t key, detail::Where where) const {
  const detail::WaitSite site("split", where);
  return *detail::split_team(*this, color, key);  // NOLINT(bugprone-unchecked-optional-access)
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
  detail::barrier(*team_state_, {.size = hash % detail::Step::ones(detail::Step::size_bits),
                                 .call = detail::Call::subteam});
  std::vector<bool> listed(num_pes());
  for (const Pe rank : ranks) {
    if (rank >= num_pes()) team_state_->throw_bad_rank(rank);
    if (listed[rank]) throw Error(fmt::format("subteam lists PE {} twice", rank));
    listed[rank] = true;
  }
  return detail::split_team(*this, listed[my_pe()] ? std::optional(0) : std::nullopt,
                            std::ranges::find(ranks, my_pe()) - ranks.begin());
}

}  // namespace lamellar
