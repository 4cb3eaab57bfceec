#include <atomic>
#include <list>
#include <numeric>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

using Counter = Darc<std::atomic<std::size_t>>;

std::vector<Pe> members_of(const Team& team) {
  std::vector<Pe> members(team.num_pes());
  for (Pe rank = 0; rank < members.size(); ++rank) members[rank] = team.world_pe(rank);
  return members;
}

void hop(Context& here, const Counter& counter, int hops) {
  ++*counter;
  if (hops > 1) here.team().post((here.my_pe() + 1) % here.num_pes(), hop, counter, hops - 1);
}

/// Everything that a team can do, checked against the world PEs that it should have.
void check_team(const std::optional<Team>& maybe, const std::vector<Pe>& members) {
  CHECK(maybe.has_value() == (std::ranges::count(members, me()) == 1));
  if (!maybe) return;
  const Team& team = *maybe;
  CHECK(members_of(team) == members);
  CHECK(team.team_pe(me()) == team.my_pe());
  CHECK(team.all_gather(me()) == members);
  CHECK(team.exec_am_all([](Context& here) { return here.world().my_pe(); }).get() == members);
  const auto ranks = [](Context& here) {
    return std::array{here.source_pe(), here.my_pe(), here.team().num_pes()};
  };
  CHECK(team.exec_am_pe(0, ranks).get() == std::array<Pe, 3>{team.my_pe(), 0, members.size()});

  const auto counter = make_darc<std::atomic<std::size_t>>(team, 0);
  CHECK(counter.team() == team);
  team.post(team.my_pe(), hop, counter, 20);
  team.quiesce();
  CHECK(*counter == 20);
  const AtomicArray<int> array(team, 10);
  array.batch_add({0, 9}, 1).get();
  team.barrier();
  CHECK(array.sum().get() == 2 * std::ssize(members));
}

std::vector<Pe> every(std::size_t stride, Pe first) {
  std::vector<Pe> members;
  for (Pe pe = first; pe < pes(); pe += stride) members.push_back(pe);
  return members;
}

}  // namespace

TEST_SUITE_BEGIN("teams");

TEST_CASE("split groups by colour, and ranks by key and then by rank") {
  check_team(world().split(static_cast<int>(me() % 2) - 1), every(2, me() % 2));
  std::vector<Pe> reversed = every(1, 0);
  std::ranges::reverse(reversed);
  check_team(world().split(7, -static_cast<int>(me())), reversed);
  check_team(world().split(static_cast<int>(me())), {me()});
}

TEST_CASE("split_by_host joins the PEs of one host") {
  const std::vector<std::string> hosts = world().all_gather(host_name());
  std::vector<Pe> members = every(1, 0);
  std::erase_if(members, [&](Pe pe) { return hosts[pe] != host_name(); });
  check_team(world().split_by_host(), members);
}

TEST_CASE("a subteam has the ranks listed, and nests") {
  check_team(world().subteam(StridedArch{1, 2, pes() / 2}), every(2, 1));
  check_team(world().subteam(BlockedArch{1, pes() - 1}), every(1, 1));
  check_team(world().subteam(std::list{pes() - 1}), {pes() - 1});
  const Team reversed = world().split(0, -static_cast<int>(me()));
  check_team(reversed.subteam({0}), {pes() - 1});
  if (pes() > 2) check_team(reversed.subteam({2, 0, 1}), {pes() - 3, pes() - 1, pes() - 2});
}

TEST_CASE("a bad list of ranks is refused on every member") {
  CHECK_FAILS(Error, "there is no PE " + std::to_string(pes()),
              world().subteam(BlockedArch{0, ~Pe{0}}));
  CHECK_FAILS(Error, "there is no PE -1", world().subteam(std::vector{-1}));
  CHECK_FAILS(Error, "PE 0 twice", world().subteam(StridedArch{0, 0, 2}));
  if (pes() > 1) CHECK_FAILS(CollectiveMismatch, "different lists", world().subteam({me()}));
}

TEST_CASE("collectives on overlapping teams are open at once, in any order") {
  std::vector<Team> teams;
  for (Pe first = 0; first < pes(); ++first) {
    if (const auto team = world().subteam(BlockedArch{first, pes() - first}))
      teams.push_back(*team);
  }
  if (me() % 2 == 0) std::ranges::reverse(teams);
  std::vector<Future<std::vector<Pe>>> sums;
  for (const Team& team : teams)
    sums.push_back(team.async_all_reduce(std::vector<Pe>(5000, 1), op::sum));
  for (std::size_t i = 0; i < teams.size(); ++i) {
    const std::size_t size = std::exchange(teams[i], world()).num_pes();
    CHECK(sums[i].get().back() == size);
  }
}

TEST_CASE("a team's quiesce does not wait for other teams") {
  const auto gate = make_darc<Event>(world());
  const Team team = world().split(0);
  world().post(next_pe(), [](const Darc<Event>& open) { open->wait(); }, gate);
  team.quiesce();
  CHECK_FALSE(gate->is_set());
  gate->set();
}

TEST_CASE("the world's waits cover its teams, even ones that have been dropped") {
  static std::atomic<int> ran{0};
  const auto slowly = [] {
    sleep_for(std::chrono::milliseconds(2));
    ++ran;
  };
  world().split(0).post(me(), slowly);
  world().wait_all();
  CHECK(ran == 1);
  world().split(0).post(next_pe(), slowly);
  world().quiesce();
  CHECK(ran == 2);
}

TEST_CASE("a PE outside a team can hold it and pass it on, and no more") {
  if (pes() == 1) return;
  static std::optional<Team> kept;
  {
    const auto team = world().subteam(BlockedArch{1, pes() - 1});
    if (team && me() == 1) world().post(0, [](const Team& sent) { kept = sent; }, *team);
  }
  world().quiesce();
  if (const std::optional<Team> team = std::exchange(kept, {})) {
    CHECK(members_of(*team) == every(1, 1));
    CHECK_FALSE(team->team_pe(0).has_value());
    CHECK_FAILS(Error, "world PE 0 is not in this team", team->my_pe());
    CHECK_FAILS(Error, "not in this team", team->post(0, [] {}));
    CHECK_FAILS(Error, "not in this team", team->barrier());
    CHECK_FAILS(Error, "not in this team", team->all_reduce(1, op::sum));
    CHECK_FAILS(Error, "not in this team", make_darc<int>(*team));
    const auto use = [](const Team& back) {
      return back.exec_am_all([] { return 1; }).get().size();
    };
    CHECK(world().exec_am_pe(1, use, *team).get() == pes() - 1);
  } else {
    CHECK(me() != 0);
  }
}

TEST_CASE("a team's object goes to members on any team, and to nobody else") {
  if (pes() == 1) return;
  const auto team = world().subteam(BlockedArch{1, pes() - 1});
  if (!team) return;
  const auto counter = make_darc<std::atomic<std::size_t>>(*team, 0);
  const auto count = [](const Counter& there) { ++*there; };
  CHECK_FAILS(Error, "world PE 0 holds an object of a team", world().post(0, count, counter));
  CHECK_FAILS(Error, "world PE 0", world().post_all(count, counter));
  CHECK_FAILS(Error, "world PE 0", world().exec_am_all(count, counter));
  CHECK_FAILS(Error, "world PE 0", AmGroup(world()).add_am_all(count, counter));
  world().exec_am_pe(me(), count, counter).get();
  world().wait_all();
  team->barrier();
  CHECK(*counter == 1);
}

TEST_SUITE_END();
