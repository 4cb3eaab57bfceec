#include "lib/objects/teams.hpp"

#include <algorithm>
#include <mutex>
#include <tuple>

#include <lamellar/detail/creation.hpp>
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
  /// Only the first call does anything: a stand-in learns its members from each message.
  Group& enrol(Group& world, ObjectId id, FunctionRef<std::vector<Pe>()> members) {
    std::call_once(enrolled_, [&] {
      Group& group = state_->group;
      group.id = GroupId{static_cast<std::uint64_t>(id)};
      group.enrol(members(), world.my_rank);
      group.owner = this;
      group.whole = &world;
      group.messenger = world.messenger;
      group.registry = world.registry;
      group.world = world.world;
      group.config = world.config;
      strides = strides_of(group.world_pes);
      if (group.my_rank == group.size) return;
      state_->collectives.emplace(*world.messenger, group,
                                  world.config->barrier_dissemination_factor);
      world.messenger->groups().add({state_, &group});
    });
    return state_->group;
  }

  std::vector<Stride> strides;

 private:
  /// Shared with control messages that are still being handled when the team ends.
  struct State {
    Group group;
    std::optional<Collectives> collectives;
  };

  void retire() noexcept override { registry().messenger().groups().remove(state_->group.id); }

  std::once_flag enrolled_;
  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

struct Applicant {
  bool joins;
  std::int64_t color;
  std::int64_t key;
  Pe rank;
  ObjectId id;  ///< For the team, should this member be its first.
};

}  // namespace

std::optional<Team> split_team(const Team& parent, std::optional<std::int64_t> color,
                               std::int64_t key) {
  Group& group = group_of(parent);
  group.require_member();
  Critical::check_wait();
  run_destructions();
  warn_of_blocking(Call::split);
  const Applicant own{color.has_value(), color.value_or(0), key, group.my_rank,
                      group.registry->new_id(Reach::team)};
  std::vector<Applicant> members;
  for (const Packed& entry :
       start_exchange(group, {.call = Call::split}, {Packed::of(own)}).get()) {
    if (const auto other = entry.as<Applicant>(group); other.joins && other.color == color)
      members.push_back(other);
  }
  std::ranges::sort(members, {},
                    [](const Applicant& member) { return std::pair(member.key, member.rank); });

  std::optional<Team> team;
  if (color) {
    auto part = std::make_unique<TeamPart>();
    Group& made = part->enrol(group.messenger->groups().world(), members.front().id, [&] {
      std::vector<Pe> pes;
      for (const Applicant& member : members) pes.push_back(group.world_pes[member.rank]);
      return pes;
    });
    const Handle first = group.registry->add(std::move(part), members.front().id, made);
    team.emplace(made);
  }
  // No member may name a team before all know it.
  barrier(group, {.call = Call::split});
  return team;
}

std::unique_ptr<Object> make_team_stand_in() { return std::make_unique<TeamPart>(); }

void OwnCodec<Team>::write(Writer& out, const Team& team) {
  auto* const part = static_cast<TeamPart*>(group_of(team).owner);
  encode(out, Handle(Handle::Lent{part}));
  if (part != nullptr) encode(out, part->strides);
}

Team OwnCodec<Team>::read(Reader& in) {
  Group& world = in.group->messenger->groups().world();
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
