// Barriers of the world, and of a group that PE 0 is not in.
#include <atomic>
#include <numeric>

#include "lib/collectives/collectives.hpp"
#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using namespace std::chrono_literals;
using scenario::require;

using Counter = Darc<std::atomic<std::size_t>>;

/// Each member in turn is late, and must have entered by the time any other leaves.
void check_barriers(const Team& team, const Counter& entered) {
  for (Pe late = 0; late < team.num_pes(); ++late) {
    if (team.my_pe() == late) {
      sleep_for(100us);
      ++*entered;
    }
    team.barrier();
    require(team.exec_am_pe(
                    late, [](const Counter& there) { return there->load(); }, entered)
                    .get() == 1,
            "the late PE had entered the barrier");
  }
}

SCENARIO(barriers) {
  const World world;
  check_barriers(world, make_darc<std::atomic<std::size_t>>(world, 0));

  const auto entered = make_darc<std::atomic<std::size_t>>(world, 0);
  if (world.my_pe() == 0) {
    world.barrier();
    world.quiesce();
    return;
  }
  std::vector<Pe> others(world.num_pes() - 1);
  std::iota(others.rbegin(), others.rend(), 1);
  detail::Messenger& messenger = *group_of(world).messenger;
  detail::Group& group = messenger.groups().add(detail::GroupId{1}, others);
  const auto collectives = std::make_unique<detail::Collectives>(
      messenger, group, world.config().barrier_dissemination_factor);
  world.barrier();
  check_barriers(Team(group), entered);
  world.quiesce();
}

}  // namespace
