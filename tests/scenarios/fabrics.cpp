// Jobs that show what a card and a node do.
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <random>
#include <thread>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using scenario::require;

using Words = SharedMemoryRegion<std::uint64_t>;

// Pings PE 1 at gaps in which it falls asleep.
SCENARIO(pings_a_sleeper) {
  const World world;
  if (world.my_pe() != 0) return;
  std::mt19937 random(1);
  int answers = 0;
  for (int i = 0; i < 1500; ++i) {
    sleep_for(std::chrono::microseconds(random() % 3000));
    answers += world.exec_am_pe(1, [] { return 1; }).get();
  }
  std::cout << answers << " answers\n";
}

SCENARIO(sends_large_messages_in_turn) {
  const World world;
  const std::string text(std::size_t{12} << 20, 'x');
  for (int i = 0; i < 10 && world.my_pe() == 0; ++i)
    world.exec_am_pe(1, [](const std::string& /*text*/) {}, text).get();
}

SCENARIO(reaches_a_stopped_pe) {
  const World world;
  const Words words(world, 100'000, Atomics::network);
  require(words.has_network_atomics(), "the card has atomics");
  words.local().back() = 42;
  const std::vector<pid_t> processes = world.all_gather(getpid());
  if (world.my_pe() != 0) return;
  // The first operations fetch the keys and connect, for which the target must run.
  words.fetch_add(1, 0, 1).get();
  words.get(1, 0, words.size()).get();
  kill(processes[1], SIGSTOP);
  const std::filesystem::path threads = "/proc/" + std::to_string(processes[1]) + "/task";
  const auto is_stopped = [&] {
    return std::ranges::all_of(
        std::filesystem::directory_iterator(threads),
        [](const auto& thread) { return scenario::status_field("State:", thread.path()) == "T"; });
  };
  while (!is_stopped()) std::this_thread::yield();
  require(words.fetch_add(1, 0, 2).get() == 1, "an addition");
  require(words.compare_exchange(1, 0, 3, 4).get().exchanged, "an exchange");
  require(words.swap(1, 0, 5).get() == 4, "a swap");
  words.put(1, 1, {6}).get();
  const std::vector<std::uint64_t> all = words.get(1, 0, words.size()).get();
  require(all[0] == 5 && all[1] == 6 && all.back() == 42, "a put and a get");
  require(is_stopped(), "the target has not run");
  kill(processes[1], SIGCONT);
}

// PE 0 puts that many bytes of its own that many times, and then runs a command.
SCENARIO(puts_from_its_own_memory) {
  const World world;
  const SharedMemoryRegion<char> region(world, std::stoull(arguments.at(0)));
  const std::string block(region.size(), 'x');
  for (int i = 0; i < std::stoi(arguments.at(1)) && world.my_pe() == 0; ++i)
    region.put_from(1, 0, block).get();
  if (world.my_pe() == 0) require(std::system(arguments.at(2).c_str()) == 0, "the command");
  world.barrier();
  require(world.my_pe() != 1 || std::ranges::equal(region.local(), block), "the bytes arrived");
}

// PE 0 runs a command between two rounds of traffic, the second of which has no end.
SCENARIO(talks_across_a_command) {
  const World world;
  const Words words(world, 1000);
  const auto talk = [&] {
    words.put(scenario::next_pe(world), 0, {1}).get();
    world.barrier();
  };
  talk();
  if (world.my_pe() == 0) require(std::system(arguments.at(0).c_str()) == 0, "the command");
  for (;;) talk();
}

// Prints the NUMA node of a page of this PE's that the other PE has touched first.
SCENARIO(is_touched_by_its_neighbour) {
  const World world;
  const Words words(world, 1 << 16);
  words.put(scenario::next_pe(world), 1 << 15, {1}).get();
  world.barrier();
  int node = -1;
  syscall(SYS_get_mempolicy, &node, nullptr, 0, &words.local()[1 << 15], MPOL_F_NODE | MPOL_F_ADDR);
  std::cout << world.my_pe() << ':' << node << '\n';
}

// Each PE in turn asks for that many bytes, which it does not touch, and prints whether it got
// them.
SCENARIO(allocates_in_turn) {
  const World world;
  OneSidedMemoryRegion<char> own;
  for (Pe turn = 0; turn < world.num_pes(); world.barrier(), ++turn) {
    if (turn != world.my_pe()) continue;
    try {
      own = OneSidedMemoryRegion<char>(world, std::stoull(arguments.at(0)));
      std::cout << turn << " yes\n";
    } catch (const OutOfMemory&) {
      std::cout << turn << " no\n";
    }
  }
}

}  // namespace
