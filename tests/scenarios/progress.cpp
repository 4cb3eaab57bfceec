// Jobs that must finish, however the PEs are scheduled.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <numeric>
#include <random>
#include <thread>

#include "lib/collectives/collectives.hpp"
#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using namespace std::chrono_literals;
using scenario::next_pe;
using scenario::require;

using Counter = Darc<std::atomic<std::size_t>>;

const auto add = [](const Counter& counter, std::size_t amount) { *counter += amount; };

SCENARIO(rounds_stay_apart) {
  const World world;
  const auto counter = make_darc<std::atomic<std::size_t>>(world, 0);
  for (std::size_t round = 1; round <= 10'000; ++round) {
    world.post(next_pe(world), add, counter, round);
    world.quiesce();
    require(*counter == round * (round + 1) / 2, "the counter holds exactly the rounds so far");
    world.barrier();
  }
}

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

SCENARIO(crowded_host) {
  const World world;
  const auto counter = make_darc<std::atomic<std::size_t>>(world, 0);
  for (int i = 0; i < 1000; ++i) world.barrier();
  world.exec_am_all(add, counter, 1).get();
  world.barrier();
  require(*counter == world.num_pes(), "every PE reached this one");
}

double cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

// PE 0 is idle in its own code, PE 1 in the runtime, and the rest wait in a barrier.
SCENARIO(idle) {
  const World world;
  world.barrier();
  const double before = cpu_seconds();
  if (world.my_pe() == 0) std::this_thread::sleep_for(5s);
  if (world.my_pe() == 1) sleep_for(5s);
  world.barrier();
  std::printf("%f\n", (cpu_seconds() - before) / 5);
}

SCENARIO(pings_around_sleep) {
  const World world;
  const AtomicArray<int> array(world, world.num_pes());
  array.local_data()[0].store(7);
  world.barrier();
  std::mt19937 random(1);
  for (int i = 0; i < 10'000 && world.my_pe() == 0; ++i) {
    const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(random() % 400);
    while (std::chrono::steady_clock::now() < until) {
    }
    const int answer =
        i % 2 == 0 ? world.exec_am_pe(1, [] { return 7; }).get() : array.batch_load({1}).get()[0];
    require(answer == 7, "the answer came");
  }
}

}  // namespace
