// Jobs that close their streams, fork, start programs, block threads, or fail together.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <mutex>
#include <thread>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using namespace std::chrono_literals;
using scenario::require;

SCENARIO(prints_beside_an_array) {
  const World world;
  const AtomicArray<std::uint64_t> zeros(world, 100'000);
  for (int i = 0; i < 100; ++i) {
    std::fprintf(stderr, "step %d\n", i);
    std::printf("step %d\n", i);
  }
  std::fflush(stdout);
  world.barrier();
  require(zeros.sum().get() == 0, "nothing was printed into the array");
}

SCENARIO(prints_before_its_world) {
  std::puts("banner");
  {
    const World world;
    std::puts("step");
  }
  _exit(0);
}

// The child lives until the test's input ends.
SCENARIO(is_killed_after_forking) {
  const World world;
  world.barrier();
  if (world.my_pe() == std::stoul(arguments.at(0))) {
    if (fork() == 0) _exit(std::getchar());
    std::raise(SIGKILL);
  }
  world.barrier();
}

SCENARIO(forks_a_child_that_returns) {
  const World world;
  const AtomicArray<int> array(world, 100'000);
  array.fill(1);
  world.post(0, [] {});
  const pid_t child = fork();
  if (child == 0) {
    try {
      world.post(0, [] {});
    } catch (const Error& error) {
      std::puts(error.what());
    }
    return;
  }
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0, "the child ends by itself");
  world.barrier();
  require(array.sum().get() == 100'000, "the child has left the array alone");
}

// The last PE runs the command, while the World is alive.
SCENARIO(runs_a_command) {
  const World world;
  if (world.my_pe() + 1 == world.num_pes())
    require(std::system(arguments.at(0).c_str()) == 0, "it succeeds");
  world.barrier();
}

SCENARIO(prints_its_size) {
  const World world;
  if (world.my_pe() == 0) std::printf("a job of %zu\n", world.num_pes());
}

// Each blocks until the test's input ends.
SCENARIO(blocks_a_thread) {
  const World world;
  static std::mutex mutex;
  struct TakesMutex {
    void operator()() const { const std::lock_guard lock(mutex); }
  };
  Event is_held;
  const std::jthread keeper([&] {
    const std::lock_guard lock(mutex);
    is_held.set();
    std::getchar();
  });
  is_held.wait();
  const std::string& kind = arguments.at(0);
  if (kind == "handler") return world.exec_am_pe(0, TakesMutex{}).get();
  if (kind == "task") return world.spawn(TakesMutex{}).get();
  const HashMap<int, int> map(world);
  map.insert_or_assign(1, 1).get();
  map.for_each([&](int key, int) {
    map.post_visit(key, [](int&) {});
    TakesMutex()();
  });
}

SCENARIO(overflows_in_a_handler) {
  const World world;
  struct Bottomless {
    [[gnu::noinline]] int operator()(int depth) const {
      const volatile int own = depth;
      return depth < 0 ? 0 : (*this)(depth + 1) + own;
    }
  };
  world.exec_am_pe(world.my_pe(), Bottomless{}, 0).get();
}

// How every PE fails at once.
SCENARIO(all_fail_alike) {
  const World world;
  const std::string& kind = arguments.at(0);
  world.barrier();
  if (kind == "file") world.for_each_line("/no/such/file", [](std::string_view) {});
  if (kind == "mismatch") static_cast<void>(world.broadcast(1, world.my_pe() % 2));
  if (kind == "own") throw Error("the same text");
  if (kind == "first_exits" && world.my_pe() == 0) _exit(1);
  world.barrier();
}

/// Counts the comparisons of keys, which is what a long cluster in the table costs.
struct CountedKey {
  static inline std::uint64_t comparisons = 0;

  bool operator==(const CountedKey& other) const { return ++comparisons, number == other.number; }

  std::uint64_t number;
};

// Inserts the numbers of the input, and prints the comparisons and then the keys in the map's
// order.
SCENARIO(reloads_keys) {
  const World world;
  const HashMap<CountedKey, int> map(world);
  world.for_each_line("/dev/stdin", [&](std::string_view line) {
    map.insert_or_assign({std::stoull(std::string(line))}, 0).get();
  });
  std::puts(std::to_string(CountedKey::comparisons).c_str());
  map.for_each([](const CountedKey& key, int) { std::puts(std::to_string(key.number).c_str()); });
}

}  // namespace
