// Distributed objects over a long life, under contention, and at the end of the job.
#include <atomic>
#include <cstdio>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using scenario::next_pe;
using scenario::require;

// Prints the most resident memory in KiB after a tenth of COUNT rounds, and after all.
SCENARIO(churn) {
  const World world;
  const std::size_t count = std::stoul(arguments.at(0));
  for (std::size_t round = 1; round <= count; ++round) {
    const Team team = world.split(0);
    const auto darc = make_darc<std::string>(team, 100, 'x');
    const SharedMemoryRegion<int> shared(team, 100);
    const OneSidedMemoryRegion<int> own(world, 100);
    shared.put(next_pe(team), 0, {1}).get();
    team.post(
        next_pe(team),
        [](const Darc<std::string>&, const OneSidedMemoryRegion<int>& there) {
          there.put(0, {1}).get();
        },
        darc, own);
    if (world.my_pe() == 0 && (round == count / 10 || round == count))
      std::puts(scenario::status_field("VmHWM:").c_str());
  }
}

SCENARIO(one_word) {
  const World world;
  constexpr std::uint64_t each = 100'000;
  const SharedMemoryRegion<std::uint64_t> word(world, 1);
  for (std::uint64_t i = 0; i < each; ++i) word.fetch_add(0, 0, 1).detach();
  world.quiesce();
  require(word.get(0, 0, 1).get().front() == each * world.num_pes(), "no addition was lost");
}

// PE 1 never calls the runtime until PE 0's first put, get and atomic have all finished.
SCENARIO(region_target_computes) {
  const World world;
  const SharedMemoryRegion<int> region(world, 2);
  while (world.my_pe() == 1 && std::atomic_ref(region.local()[1]) != 2) {
  }
  if (world.my_pe() != 0) return;
  region.put(1, 0, {5}).get();
  require(region.get(1, 0, 1).get().front() == 5, "the get saw the put");
  region.fetch_add(1, 1, 1).get();
  region.fetch_add(1, 1, 1).get();
}

SCENARIO(exit_callbacks) {
  static std::string order;
  // Each of these outlives the World.
  static std::optional<Team> team;
  static OneSidedMemoryRegion<int> region;
  static std::optional<DarcGuard<const int>> guard;
  {
    const World world;
    team = world.split(0);
    region = world.broadcast(OneSidedMemoryRegion<int>(world, 1), 0);
    region.fetch_add(0, 1).get();
    guard = make_global_rw_darc<int>(*team).read();
    world.on_exit([&] { order += world.all_reduce(1, op::max) == 1 ? "c" : "?"; });
    world.on_exit([&, owned = std::make_unique<char>('b')] {
      order += *owned;
      world.barrier();
      world.post(next_pe(world), [](Context& here) { here.world().on_exit([] { order += 'd'; }); });
    });
    world.post(next_pe(world), [] { order += 'a'; });
  }
  require(order == "abcd" || order == "abdc", "the order was " + order);
}

}  // namespace
