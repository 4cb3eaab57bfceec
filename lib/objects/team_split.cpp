#include "lib/objects/team_split.hpp"

#include <algorithm>
#include <mutex>
#include <tuple>

#include <lamellar/detail/objects/creation.hpp>
#include <lamellar/error.hpp>
#include <lamellar/team.hpp>

#include "lib/collectives/barrier.hpp"
#include "lib/collectives/collectives.hpp"
#include "lib/objects/registry.hpp"

namespace lamellar::detail {
namespace {

/// World PEs at even distances. A list of members is usually one.
struct Stride {
  Pe first;
  Pe step;  // wraps round where they fall
  std::size_t count;
};

std::vector<Stride> strides_of(std::span<const Pe> pes) {
  std::vector<Stride> strides;
  for (const Pe pe : pes) {
    if (!strides.empty() && strides.back().count == 1)
      strides.back().step = pe - strides.back().first;
    if (strides.empty() ||
        strides.back().first + strides.back().count * strides.back().step != pe) {
      strides.push_back({pe, 0, 0});
    }
    ++strides.back().count;
  }
  return strides;
}

class TeamPart final : public Object {
 public:
  /// Only the first call does anything: a proxy learns its members from each message.
  TeamState& enrol(TeamState& world, ObjectId id, FunctionRef<std::vector<Pe>()> members) {
    std::call_once(enrolled_, [&] {
      TeamState& team = state_->team;
      team.id = TeamId{static_cast<std::uint64_t>(id)};
      team.enrol(members(), world.my_rank);
      team.owner = this;
      team.whole = &world;
      team.attributes = world.attributes;
      strides = strides_of(team.world_pes);
      if (team.my_rank == team.size) return;
      state_->collectives.emplace(
          world.attribute<Messenger>(), team,
          world.attribute<Messenger>().config().barrier_dissemination_factor);
      world.attribute<Messenger>().teams().add({state_, &team});
    });
    return state_->team;
  }

  std::vector<Stride> strides;

 private:
  /// Shared with control messages that are still being handled when the team ends.
  struct State {
    TeamState team;
    std::optional<Collectives> collectives;
  };

  void retire() noexcept override { registry().messenger().teams().remove(state_->team.id); }

  std::once_flag enrolled_;
  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

struct SplitRequest {
  bool joins;
  std::int64_t color;
  std::int64_t key;
  Pe rank;
  ObjectId id;  ///< For the team, should this member be its first.
};

}  // namespace

std::optional<Team> split_team(const Team& parent, std::optional<std::int64_t> color,
                               std::int64_t key) {
  TeamState& team = team_state_of(parent);
  team.require_member();
  NoSuspendScope::check_wait();
  run_destructions();
  warn_of_blocking(Call::split);
  const SplitRequest own{color.has_value(), color.value_or(0), key, team.my_rank,
                         team.attribute<Registry>().new_id(ObjectScope::team)};
  std::vector<SplitRequest> members;
  for (const Packed& entry : start_exchange(team, {.call = Call::split}, {Packed::of(own)}).get()) {
    if (const auto other = entry.as<SplitRequest>(team); other.joins && other.color == color)
      members.push_back(other);
  }
  std::ranges::sort(members, {},
                    [](const SplitRequest& member) { return std::pair(member.key, member.rank); });

  std::optional<Team> own_team;
  if (color) {
    auto part = std::make_unique<TeamPart>();
    TeamState& made =
        part->enrol(team.attribute<Messenger>().teams().world(), members.front().id, [&] {
          std::vector<Pe> pes;
          for (const SplitRequest& member : members) pes.push_back(team.world_pes[member.rank]);
          return pes;
        });
    const Handle first = team.attribute<Registry>().add(std::move(part), members.front().id, made);
    own_team.emplace(made);
  }
  // No member may name a team before all know it.
  barrier(team, {.call = Call::split});
  return own_team;
}

std::unique_ptr<Object> make_team_proxy() { return std::make_unique<TeamPart>(); }

void OwnCodec<Team>::write(Writer& out, const Team& team) {
  auto* const part = static_cast<TeamPart*>(team_state_of(team).owner);
  encode(out, Handle(Handle::Lent{part}));
  if (part != nullptr) encode(out, part->strides);
}

Team OwnCodec<Team>::read(Reader& in) {
  if (in.team == nullptr) throw Error("it holds a team, which means nothing outside a message");
  TeamState& world = in.team->attribute<Messenger>().teams().world();
  auto* const part = static_cast<TeamPart*>(in.pinned(decode<ObjectId>(in)));
  if (part == nullptr) return Team(world);
  const auto strides = decode<std::vector<Stride>>(in);
  return Team(part->enrol(world, part->id(), [&] {
    std::vector<Pe> pes;
    for (const Stride& stride : strides) {
      for (std::size_t i = 0; i < stride.count; ++i) pes.push_back(stride.first + i * stride.step);
    }
    return pes;
  }));
}

}  // namespace lamellar::detail
