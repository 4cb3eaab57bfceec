// Barriers of the world, and of a team that PE 0 is not in.
#include <atomic>
#include <numeric>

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

  std::vector<Pe> others(world.num_pes() - 1);
  std::iota(others.rbegin(), others.rend(), 1);
  if (const auto team = world.subteam(others))
    check_barriers(*team, make_darc<std::atomic<std::size_t>>(*team, 0));
}

}  // namespace
