#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <lamellar/detail/objects/object.hpp>
#include <lamellar/team.hpp>

// A team is a distributed object whose parts are teams.
namespace lamellar::detail {

/// Collective over `parent`. The members that give one colour form a team, ranked by key and then
/// by their rank in the parent. A member that gives none gets none.
std::optional<Team> split_team(const Team& parent, std::optional<std::int64_t> color,
                               std::int64_t key);

std::unique_ptr<Object> make_team_proxy();

}  // namespace lamellar::detail
