// Jobs of nine PEs on the grid, whose rows are 0 to 2, 3 to 5 and 6 to 8. PE 1 forwards from PEs
// 0 and 2 to PEs 4 and 7.
#include <atomic>
#include <thread>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;

/// Spins outside the runtime, as a PE that computes does.
void compute_until(const std::atomic<bool>& done) {
  while (!done) std::this_thread::yield();
}

std::atomic<bool> is_released{false};

void release(const World& world, Pe pe) {
  world.post(pe, [] { is_released = true; });
}

SCENARIO(forwards_while_it_computes) {
  const World world;
  world.barrier();
  if (world.my_pe() == 1) compute_until(is_released);
  if (world.my_pe() != 0) return;
  for (int round = 0; round < 20; ++round) {
    for (const Pe pe : {4, 7})
      world.post(pe, [](Context& here) { scenario::require(here.source_pe() == 0, "from PE 0"); });
    world.wait_all();
  }
  const auto forwarded = [](Context& here) { return here.world().stats().forwarded_bytes; };
  scenario::require(world.exec_am_pe(1, forwarded).get() > 0, "PE 1 has forwarded them");
  release(world, 1);
}

// With LAMELLAR_HANDLER_THREAD=main, PE 4 runs no handler until PE 2 has reached PE 7.
SCENARIO(passes_a_pe_that_is_stuck) {
  const World world;
  const SharedMemoryRegion<std::uint64_t> flag(world, 1);
  world.barrier();
  if (world.my_pe() == 4) {
    while (std::atomic_ref(flag.local()[0]) == 0) std::this_thread::yield();
  } else if (world.my_pe() == 0) {
    for (int i = 0; i < 20'000; ++i)
      world.post(4, [](const std::array<char, 500>& /*bytes*/) {}, std::array<char, 500>{});
  } else if (world.my_pe() == 2) {
    const auto waits = [](Context& here) { return here.world().stats().credit_waits; };
    while (world.exec_am_pe(0, waits).get() == 0) yield();
    for (int round = 0; round < 200; ++round) {
      for (int i = 0; i < 100; ++i) world.post(7, [](std::uint64_t /*word*/) {}, std::uint64_t{0});
      world.wait_all();
    }
    flag.fetch_add(4, 0, 1).get();
  }
}

// A context's pins must not reach a PE that has no part of the object.
SCENARIO(sends_a_small_teams_object_beside_others) {
  const World world;
  const Darc<int> everywhere = make_darc<int>(world, 0);
  if (const std::optional<Team> pair = world.subteam({0, 4})) {
    const Darc<int> on_pair = make_darc<int>(*pair, 0);
    const auto take = [](const Darc<int>& /*first*/, const Darc<int>& /*second*/) {};
    for (int i = 0; i < 100 && world.my_pe() == 0; ++i) {
      world.post(4, take, on_pair, everywhere);
      world.post(7, take, everywhere, everywhere);
      world.post(4, take, on_pair, everywhere);
      try {
        world.post(7, take, on_pair, everywhere);
        scenario::require(false, "PE 7 is refused the object");
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): as it should be
      }
    }
  }
}

}  // namespace
