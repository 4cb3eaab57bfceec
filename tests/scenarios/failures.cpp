// Jobs in which the last PE fails. The others wait in a barrier that it never joins.
#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <functional>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;

void last_pe_does(const std::function<void(const World&)>& misdeed) {
  const World world;
  const AtomicArray<int> alive(world, 100);
  if (world.my_pe() + 1 == world.num_pes()) {
    misdeed(world);
    Event().wait();
  }
  world.barrier();
}

const auto thrower = [] { throw std::runtime_error("the original text"); };

SCENARIO(post_throws) {
  last_pe_does([](const World& world) { world.post(0, thrower); });
}

SCENARIO(dropped_future_throws) {
  last_pe_does([](const World& world) { world.exec_am_pe(0, thrower).detach(); });
}

SCENARIO(unread_future_throws) {
  last_pe_does([](const World& world) { world.spawn(thrower).wait(); });
}

SCENARIO(main_throws) {
  last_pe_does([](const World& /*world*/) { thrower(); });
}

SCENARIO(unwinds_world) {
  try {
    last_pe_does([](const World& /*world*/) { thrower(); });
  } catch (const std::runtime_error&) {
    scenario::require(false, "the job has ended before this");
  }
}

SCENARIO(exits) {
  last_pe_does([&](const World& /*world*/) { std::exit(std::stoi(arguments.at(0))); });
}

SCENARIO(is_killed) {
  last_pe_does([](const World& /*world*/) { std::raise(SIGKILL); });
}

// For the module `brittle`. Setting the variable again moves nothing that another thread reads.
SCENARIO(names_a_victim) {
  setenv("VICTIM", "0", 1);
  const World world;
  if (world.my_pe() == 0) {
    const pid_t victim = world.exec_am_pe(1, [] { return getpid(); }).get();
    setenv("VICTIM", std::to_string(victim).c_str(), 1);
  }
  world.barrier();
  world.barrier();
}

// A large reply is read in place, from a heap that this PE is no longer allowed to map.
SCENARIO(transport_fails) {
  last_pe_does([](const World& world) {
    const rlim_t a_little_more = (std::stoull(scenario::status_field("VmSize:")) + 1'000'000) << 10;
    const rlimit limit{a_little_more, a_little_more};
    world.exec_am_pe(0, [] {}).get();
    setrlimit(RLIMIT_AS, &limit);
    world.exec_am_pe(0, [] { return std::string(20'000, 'x'); }).get();
  });
}

SCENARIO(skips_a_barrier) {
  const World world;
  if (world.my_pe() == 0) world.barrier();
}

}  // namespace
