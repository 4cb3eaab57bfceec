// Jobs in which a PE is killed, frozen or cut off.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <thread>

#include "tests/harness/death.hpp"
#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using namespace std::chrono_literals;
using scenario::require;

// What all are doing, the victim, and its signal. With signal 0 the test does the harm.
SCENARIO(victim_in) {
  const World world;
  const std::string& phase = arguments.at(0);
  const Pe victim = std::stoul(arguments.at(1));
  const auto die = [signal = std::stoi(arguments.at(2))] { die_by(signal); };
  const SharedMemoryRegion<char> region(world, 1 << 20);
  if (world.my_pe() == victim && phase == "shutdown") {
    world.on_exit(die);
  } else if (world.my_pe() == victim) {
    std::thread([=] {
      std::this_thread::sleep_for(50ms);
      die();
    }).detach();
  }
  while (phase != "shutdown") {
    if (phase == "barrier") world.barrier();
    if (phase == "flood")
      world.post_all([](const std::array<char, 100>&) {}, std::array<char, 100>{});
    if (phase == "get") region.get(victim, 0, region.size()).get();
  }
}

// The last PE stops, and the first wakes it once every other has seen that.
SCENARIO(sees_a_frozen_pe) {
  const World world;
  const Pe last = world.num_pes() - 1;
  const std::optional<Team> others = world.subteam(BlockedArch{0, last});
  const pid_t process = world.broadcast(getpid(), last);
  world.quiesce();
  if (!others) {
    std::raise(SIGSTOP);
    return;
  }
  while (std::ranges::count(world.dead_pes(1s), last) == 0) sleep_for(10ms);
  require(world.dead_pes(1s) == std::vector{last} && world.dead_pes(1h).empty(),
          "only it is silent, and not for long");
  others->barrier();
  if (world.my_pe() == 0) kill(process, SIGCONT);
  while (!world.dead_pes(0s).empty()) sleep_for(10ms);
}

SCENARIO(computes_on_every_thread) {
  const World world;
  const auto compute = [] {
    for (const auto until = std::chrono::steady_clock::now() + 3s;
         std::chrono::steady_clock::now() < until;) {
    }
  };
  if (world.my_pe() == 0) {
    world.post(0, compute);
    world.spawn(compute).detach();
    compute();
  }
  world.barrier();
  require(world.dead_pes(1s).empty(), "nobody is silent");
}

SCENARIO(aborts) {
  const World world;
  if (world.my_pe() == 1) world.abort(std::stoi(arguments.at(0)), "no use going on");
  world.barrier();
  std::puts("passed the barrier");
}

SCENARIO(leaves_a_team_waiting) {
  const World world;
  const Team team = world.split(0);
  world.on_exit([] {});
  if (world.my_pe() + 1 != world.num_pes()) static_cast<void>(team.all_reduce(1, op::sum));
}

SCENARIO(is_late_for_a_team) {
  const World world;
  const std::optional<Team> pair = world.subteam({0, 1});
  if (pair && world.my_pe() == 1) {
    world
        .spawn([team = *pair] {
          sleep_for(2s);
          team.async_barrier().get();
        })
        .detach();
  }
  if (world.my_pe() != 0 || !pair) return;
  pair->barrier();
  Future<void> second = pair->async_barrier();
  std::this_thread::sleep_for(2s);
  pair->post(1, [](Context& here) { here.team().async_barrier().get(); });
  second.get();
}

[[gnu::noinline]] int recurse(const volatile int* outer) {
  const volatile int depth = *outer + 1;
  return depth < 0 ? 0 : recurse(&depth) + depth;
}

[[gnu::noinline]] int one_large_frame() {
  std::array<volatile char, std::size_t{3} << 20> frame;  // NOLINT(*-member-init)
  asm volatile("" : : "r"(frame.data()));  // or the compiler may keep only the byte that is used
  frame[0] = 1;
  return frame[0];
}

int touch_forbidden_page() {
  return *static_cast<volatile int*>(
      mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

// A handler on PE 1 commits the fault. A second argument gives the program a handler of its own.
SCENARIO(faults) {
  if (arguments.size() > 1) std::signal(SIGSEGV, [](int /*signal*/) { _exit(42); });
  const World world;
  const auto commit = [](const std::string& fault) {
    const int start = 0;
    if (fault == "abort") std::abort();
    return fault == "recursion" ? recurse(&start)
           : fault == "frame"   ? one_large_frame()
                                : touch_forbidden_page();
  };
  if (world.my_pe() == 0) world.exec_am_pe(1, commit, arguments.at(0)).get();
}

// The given PE ends the job once PE 2, which PE 0 watches, has been frozen for the given seconds.
SCENARIO(aborts_beside_a_frozen_pe) {
  const World world;
  world.barrier();
  if (world.my_pe() == 2) raise(SIGSTOP);
  if (world.my_pe() != std::stoul(arguments.at(0))) return;
  const std::chrono::duration<double> silence(std::stod(arguments.at(1)));
  while (world.dead_pes(silence).empty()) sleep_for(10ms);
  world.abort(3, "enough");
}

}  // namespace
