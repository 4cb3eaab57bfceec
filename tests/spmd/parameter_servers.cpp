#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

/// The even PEs serve. Needs two PEs.
Roles alternating() { return {world(), me() % 2 == 0 ? Role::server : Role::worker}; }

}  // namespace

TEST_SUITE_BEGIN("parameter_servers");

TEST_CASE("roles that leave no server or no worker are refused on every PE") {
  CHECK_FAILS(Error, "leave no server", Roles(world(), 0));
  CHECK_FAILS(Error, "leave no worker", Roles(world(), std::max<std::size_t>(pes() - 1, 1)));
  CHECK_FAILS(Error, "-1 servers", Roles(world(), -1));
  CHECK_FAILS(Error, "leave no server", Roles(world(), Role::worker));
  CHECK_FAILS(Error, "leave no worker", Roles(world(), Role::server));
  CHECK_FAILS(Error, "exactly one role", Roles(world(), Role::server | Role::worker));
  CHECK_FAILS(Error, "PE 0 asked to be server 99", Roles(world(), Role::server, 99));
  if (pes() == 1) return;
  CHECK_FAILS(Error, "PEs 0 and 1 both asked to be server 0", Roles(world(), Role::server, 0));
  CHECK_FAILS(CollectiveMismatch, "with 1 servers but PE", Roles(world(), me() + 1));
}

TEST_CASE("every union of roles is a team, in the order of roles and ranks") {
  if (pes() < 3) return;
  const Roles roles(world(), 1);
  CHECK(roles.role() == (me() == 0 ? Role::scheduler : me() == 1 ? Role::server : Role::worker));
  CHECK((roles.num_servers() == 1 && roles.num_workers() == pes() - 2));
  CHECK(roles.rank() == (me() < 2 ? 0 : me() - 2));
  for (const Role mask :
       {Role::scheduler, Role::server, Role::worker, Role::scheduler | Role::worker,
        Role::server | Role::worker, Role::scheduler | Role::server | Role::worker}) {
    const std::optional<Team> team = roles.team(mask);
    CHECK(team.has_value() == ((mask | roles.role()) == mask));
    if (team) CHECK(team->all_gather(me()) == roles.pes(mask));
  }

  // The last PE serves, and PE 1 asks to be the first worker.
  const Roles chosen(world(), me() + 1 == pes() ? Role::server : Role::worker,
                     me() == 1 ? std::optional<std::size_t>(0) : std::nullopt);
  std::vector<Pe> expected(pes());
  std::iota(expected.begin() + 1, expected.end(), 0);
  expected[0] = pes() - 1;
  std::swap(expected[1], expected[2]);
  CHECK(chosen.pes(Role::worker | Role::server | Role::scheduler) == expected);
}

TEST_CASE("groups of instances are counted, found and teamed, and share their server's keys") {
  CHECK((to_string(Role::server) == "server" &&
         to_string(Role::worker | Role::scheduler) == "scheduler|worker"));
  CHECK_FAILS(Error, "do not make groups of 0", Roles(world(), 1, Instances{0}));
  if (pes() < 3) return;
  CHECK_FAILS(Error, "do not make groups of 9", Roles(world(), 1, Instances{9}));
  CHECK(Roles(world(), me() == 0 ? Role::server : Role::worker, me() - (me() == 0 ? 0 : 1))
            .preferred_rank() == me() - (me() == 0 ? 0 : 1));
  const std::size_t size = pes() % 2 == 1 && pes() > 3 ? 2 : 1;
  const Roles roles(world(), 1, Instances{size});
  CHECK((roles.group_size() == size && roles.num_servers() == 1 && !roles.preferred_rank()));
  CHECK(roles.num_workers() == (pes() - 1) / size - 1);
  CHECK(roles.instance() == (me() == 0 ? 0 : (me() - 1) % size));
  CHECK(roles.pe(roles.role(), roles.rank(), roles.instance()) == me());
  CHECK_FAILS(Error, "there is no server 1: the job has 1", roles.pe(Role::server, 1, 0));
  CHECK_FAILS(Error, "there is no instance 2", roles.team(Role::server, 2));
  for (std::size_t instance = 0; instance < size; ++instance) {
    std::vector<Pe> expected{0};
    for (Pe pe = 1 + size + instance; pe < pes(); pe += size) expected.push_back(pe);
    const std::optional<Team> team = roles.team(Role::scheduler | Role::worker, instance);
    CHECK(team.has_value() == (std::ranges::count(expected, me()) == 1));
    if (team) CHECK(team->all_gather(me()) == expected);
  }

  const ParameterServer<int> table(roles, 10, 2);
  CHECK(table.key_ranges() == std::vector<KeyRange>{{0, 10}});
  table.push({9, 0}, {1, 2, 3, 4}).detach();
  std::vector<std::uint64_t> held;
  table.for_each([&](std::uint64_t key, std::span<int> values) {
    held.push_back(key);
    values[0] = table.pull({key}).get()[1];
  });
  CHECK(std::ranges::count(held, 0) == (me() == 1 ? 1 : 0));
  CHECK(std::ranges::count(held, 9) == (me() == size ? 1 : 0));
  const int n = static_cast<int>(pes());
  CHECK(table.pull({0, 9}).get() == std::vector{4 * n, 4 * n, 2 * n, 2 * n});
  CHECK_FAILS(Error, "no good",
              table.for_each([](std::uint64_t, std::span<int>) { throw Error("no good"); }));
}

TEST_CASE("concurrent pushes to the same keys sum exactly, one message to each server") {
  if (pes() == 1) return;
  const Roles roles = alternating();
  constexpr std::uint64_t most = std::numeric_limits<std::uint64_t>::max();
  const ParameterServer<std::int64_t> sums(roles, most, 2);
  const std::vector<KeyRange> ranges = sums.key_ranges();
  CHECK((ranges.size() == roles.num_servers() && ranges.front().begin == 0 &&
         ranges.back().end == most));
  const std::vector<std::uint64_t> keys{most - 1, 0, most / 2, 0, ranges.back().begin + 1};
  world().parallel_for(0, 300,
                       [&](int) { sums.push(keys, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}).get(); });
  world().quiesce();
  const auto n = static_cast<std::int64_t>(300 * pes());
  CHECK(sums.pull({std::size_t{0}, most - 1, std::size_t{5}}).get() ==
        std::vector<std::int64_t>{10 * n, 12 * n, n, 2 * n, 0, 0});
  CHECK(sums.pull(std::vector<int>()).get().empty());

  world().quiesce();
  const std::uint64_t before = world().stats().messages_sent;
  world().barrier();
  std::vector<std::uint64_t> many(50'000);
  for (std::size_t i = 0; i < many.size(); ++i) many[i] = i * 0x9e3779b97f4a7c15 / 2 * 2;
  if (me() == 1)
    CHECK(sums.push_pull(many, std::vector<std::int64_t>(100'000, 3)).get().back() == 3);
  world().quiesce();
  CHECK(world().stats().messages_sent - before == (me() == 1 ? roles.num_servers() : 1 - me() % 2));
}

TEST_CASE("an update runs once for each occurrence, and push_pull reads after them all") {
  if (pes() == 1) return;
  const Roles roles = alternating();
  const ParameterServer<float> other(roles, 3, 1);
  const ParameterServer<int> digits(
      roles, 10 * pes(), 1, [base = 10](std::span<int> stored, std::span<const int> pushed) {
        if (pushed[0] < 0) yield();
        stored[0] = base * stored[0] + pushed[0];
      });
  const std::size_t own = 10 * me();
  CHECK(digits.push_pull({own + 1, own, own + 1}, {4, 7, 2}).get() == std::vector{42, 7, 42});
  CHECK(world()
            .exec_am_pe(
                next_pe(),
                [](const ParameterServer<int>& there, std::size_t key) { return there.pull(key); },
                digits, own)
            .get() == std::vector{7});
  CHECK(other.pull({0, 1, 2}).get() == std::vector<float>(3));

  CHECK_FAILS(RemoteError, "may not wait", digits.push({own}, {-1}).get());
  CHECK_FAILS(Error, "2 keys with 1 values each need 2 values, but there are 3",
              digits.push({own, own}, {1, 2, 3}));
  CHECK_FAILS(Error, "is out of range", digits.push({own, 10 * pes()}, {1, 2}));
  CHECK_FAILS(Error, "key -3 is out of range", digits.pull({-3}));
  CHECK(digits.pull({own}).get() == std::vector{7});
  CHECK_FAILS(Error, "values per key, not 0", ParameterServer<int>(roles, 5, 0));
  CHECK_FAILS(CollectiveMismatch, "keys", ParameterServer<int>(roles, ~std::uint64_t{0} - me(), 1));
}

TEST_SUITE_END();
