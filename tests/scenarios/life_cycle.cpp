// How a World starts and ends.
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using scenario::require;

std::atomic<int> hops_run{0};

void hop(Context& here, const Darc<int>& object, int hops) {
  ++hops_run;
  if (hops % 8 == 0) yield();
  if (hops > 1) here.team().post(scenario::next_pe(here.team()), hop, object, hops - 1);
}

SCENARIO(chains_at_exit) {
  {
    const World world;
    const auto object = make_darc<int>(world);
    for (int chain = 0; chain < 10; ++chain) world.post(world.my_pe(), hop, object, 30);
  }
  require(hops_run == 300, "every handler ran");
}

SCENARIO(static_world) {
  static Darc<std::string> outlives;
  static const World world;
  outlives = make_darc<std::string>(world, "held until after the World has ended");
  world.post(scenario::next_pe(world), [] { std::puts("ran"); });
}

SCENARIO(worlds_in_turn) {
  for (std::size_t threads = 1; threads <= 3; ++threads) {
    Config config;
    config.threads = threads;
    const World world(config);
    require(world.num_threads() == threads, "a field set in code beats the environment");
    require(world.all_reduce(std::size_t{1}, op::sum) == world.num_pes(), "all joined");
    try {
      const World second;
      require(false, "a second World is refused");
    } catch (const Error& error) {
      require(std::string(error.what()).find("already has a World") != std::string::npos,
              error.what());
    }
  }
}

// Prints the PE's rank, the job's size, its back end, its workers and the CPUs of all its threads.
SCENARIO(describe) {
  const World world;
  std::set<int> cpus;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    cpu_set_t mask;
    if (sched_getaffinity(std::stoi(thread.path().filename()), sizeof mask, &mask) != 0) {
      // Linux lists a thread of the start-up for a moment after it has been joined.
      require(errno == ESRCH, "the mask can be read");
      continue;
    }
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) cpus.insert(cpu);
    }
  }
  std::string list;
  for (const int cpu : cpus) list += (list.empty() ? "" : ",") + std::to_string(cpu);
  std::printf("%zu %zu %s %zu %s\n", world.my_pe(), world.num_pes(), world.config().backend.c_str(),
              world.num_threads(), list.c_str());
}

// Prints its rank and process id, then exchanges messages for ever.
SCENARIO(endless) {
  const World world;
  const AtomicArray<int> array(world, 100'000);
  std::printf("%zu %d\n", world.my_pe(), getpid());
  const std::vector<int> indices(20'000, 99'999);
  for (;;) {
    array.batch_add(indices, 1).get();
    world.barrier();
  }
}

SCENARIO(arrays_in_turn) {
  const World world;
  for (int turn = 0; turn < 100; ++turn) {
    const AtomicArray<char> array(world, world.num_pes() * (world.config().heap_size / 3 * 2));
    array.batch_add({std::size_t{0}, array.size() - 1}, 1).get();
  }
}

// Prints what the process has loaded, the signals that it catches, and its environment.
SCENARIO(footprint) {
  const World world;
  world.exec_am_all([](const std::string&) {}, std::string(100'000, 'x')).get();
  for (const char* path : {"/proc/self/maps", "/proc/self/status"})
    std::cout << std::ifstream(path).rdbuf();
  for (char** variable = environ; *variable != nullptr; ++variable) std::cout << *variable << '\n';
}

// PE 0 serves a store and prints its address. The other PEs are given that as their argument.
SCENARIO(from_store) {
  const Pe my_pe = std::stoul(arguments.at(0));
  const Kvs store = my_pe == 0 ? Kvs::create() : Kvs::attach(arguments.at(1));
  if (my_pe == 0) std::cout << store.address() << std::endl;  // NOLINT(performance-avoid-endl)
  for (int turn = 0; turn < 3; ++turn) {
    const World world(Config(), store, my_pe, 3);
    require(world.all_reduce(world.my_pe(), op::sum) == 3, "all three joined");
  }
}

SCENARIO(warnings) {
  const World world;
  for (int twice = 0; twice < 2; ++twice) {
    static_cast<void>(world.spawn([] {}));
    world.spawn([&] { world.barrier(); }).get();
    AmGroup unsent(world);
    unsent.add_am_all([] {});
    world.wait_all();
  }
}

}  // namespace
