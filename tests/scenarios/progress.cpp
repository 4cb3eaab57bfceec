// Jobs that must finish, however the PEs are scheduled.
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <random>
#include <thread>
#include <vector>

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

double sleeps() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_nvcsw);  // NOLINT(*-union-access)
}

// PE 0 is idle in its own code, PE 1 in the runtime, and the rest wait in a barrier. Each prints
// its share of a core, and how often a second its threads have slept.
SCENARIO(idle) {
  const World world;
  world.barrier();
  const double before = cpu_seconds();
  const double sleeps_before = sleeps();
  const auto start = std::chrono::steady_clock::now();
  if (world.my_pe() == 0) std::this_thread::sleep_for(5s);
  if (world.my_pe() == 1) sleep_for(5s);
  world.barrier();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf("%f %f\n", (cpu_seconds() - before) / 5, (sleeps() - sleeps_before) / time.count());
}

SCENARIO(pings_a_long_sleeper) {
  const World world;
  for (int i = 0; i < 3 && world.my_pe() == 0; ++i) {
    std::this_thread::sleep_for(150ms);
    require(world.exec_am_pe(1, [] { return 7; }).get() == 7, "the answer came");
  }
}

SCENARIO(pings_around_sleep) {
  const World world;
  const AtomicArray<int> array(world, world.num_pes());
  array.local_data()[0].store(7);
  // Long waits bring PE 1's spin down to its least, around which the pings then come.
  for (int wait = 0; wait < 5; ++wait) {
    if (world.my_pe() == 0) sleep_for(std::chrono::milliseconds(10));
    world.barrier();
  }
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

// PE 1 is always a little late, so what it would wait for is already there: a barrier's step, or
// the reply to its request. It prints how many more such calls a message usually has to wait.
SCENARIO(never_has_to_wait) {
  constexpr int apart = 100;
  static std::atomic<int> round{0};
  static std::array<std::atomic<int>, 101> delays{};
  const bool asks = arguments.at(0) == "requests";
  const World world;
  const auto post = [&] {
    const auto note = [](std::size_t which, int sent) { delays.at(which) = round - sent; };
    static std::size_t posted = 0;
    world.post(1, note, posted++, round.load());
  };
  const int rounds = apart * std::ssize(delays);
  for (int own = 0; own < rounds; ++own) {
    if (!asks || world.my_pe() == 1) round = own;
    Future<void> reply;
    if (world.my_pe() == 0) {
      while (round < own) yield();
      if (own % apart == 0) post();
    } else {
      if (asks) reply = world.exec_am_pe(0, [](int reached) { round = reached; }, own);
      const auto until = std::chrono::steady_clock::now() + 3us;
      while (std::chrono::steady_clock::now() < until) {
      }
    }
    if (reply.valid()) reply.get();
    if (!asks) world.barrier();
  }
  world.quiesce();
  std::vector<int> sorted(delays.begin(), delays.end());
  std::ranges::sort(sorted);
  if (world.my_pe() == 1) std::printf("%d\n", sorted[sorted.size() / 2]);
}

// It prints how many in a hundred requests, each waited for, had left before their wait. Nothing
// else ships them so soon but a tick.
SCENARIO(lone_requests_leave_at_once) {
  const World world;
  if (world.my_pe() != 0) return;
  constexpr int requests = 10'000;
  int left = 0;
  for (int i = 0; i < requests; ++i) {
    const std::uint64_t before = world.stats().batches_sent;
    Future<int> reply = world.exec_am_pe(1, [] { return 7; });
    left += world.stats().batches_sent != before ? 1 : 0;
    require(reply.get() == 7, "the answer came");
  }
  std::printf("%d\n", 100 * left / requests);
}

// An open barrier lets PE 1's progress thread take every step before `main` comes for it.
SCENARIO(steps_come_early) {
  static std::atomic<int> stops{0};
  const World world;
  const Team other = world.split(0);
  Future<void> open;
  if (world.my_pe() == 1) open = other.async_barrier();
  for (int round = 0; world.all_reduce(stops.load(), op::max) == 0; ++round) {
    if (world.my_pe() == 0 && round == 2) world.post(1, [] { ++stops; });
    if (world.my_pe() == 1) std::this_thread::sleep_for(20ms);
  }
  if (world.my_pe() == 0) open = other.async_barrier();
  open.get();
}

// One PE, whose `main` keeps entering the runtime but never waits. It prints the CPU seconds that
// usually pass before a task starts.
SCENARIO(task_beside_busy_main) {
  const World world;
  std::array<double, 21> delays{};
  for (double& delay : delays) {
    std::atomic<bool> has_started{false};
    const double before = cpu_seconds();
    Future<void> task = world.spawn([&] { has_started = true; });
    while (!has_started) arguments.at(0) == "barriers" ? world.barrier() : world.post(0, [] {});
    delay = cpu_seconds() - before;
    task.get();
  }
  std::ranges::sort(delays);
  std::printf("%f\n", delays[delays.size() / 2]);
}

// One PE, whose barriers all end at once. No other thread can resume a task that began on `main`'s.
SCENARIO(sleeper_beside_barriers) {
  const World world;
  const std::thread::id own = std::this_thread::get_id();
  for (bool has_slept_here = false; !has_slept_here;) {
    std::atomic<bool> has_woken{false};
    Future<bool> task = world.spawn([&] {
      sleep_for(5ms);
      has_woken = true;
      return std::this_thread::get_id() == own;
    });
    yield();
    while (!has_woken) world.barrier();
    has_slept_here = task.get();
  }
}

// Slow handlers queue up on PE 1, which then sends batch after batch. It prints how many of them
// usually run for each.
SCENARIO(sends_with_a_backlog) {
  static std::atomic<int> handled{0};
  const World world;
  const std::vector<char> alone(2 * world.config().am_size_threshold);
  const AtomicArray<int> has_posted(world, 2);
  std::array<int, 9> counts{};
  if (world.my_pe() == 0) {
    const auto slow = [](const std::vector<char>& /*bytes*/) {
      std::this_thread::sleep_for(5ms);
      ++handled;
    };
    for (int i = 0; i < 100; ++i) world.post(1, slow, alone);
    has_posted.store(1, 1).get();
  } else {
    while (has_posted.local_data()[0].load() == 0) std::this_thread::yield();
    while (handled < 5) yield();
    for (int& count : counts) {
      count = -handled;
      world.post(0, [](const std::vector<char>& /*bytes*/) {}, alone);
      count += handled;
    }
  }
  world.quiesce();
  std::ranges::sort(counts);
  if (world.my_pe() == 1) std::printf("%d\n", counts[counts.size() / 2]);
}

// PE 1 stays in its own code, on `arguments[0]` of its workers, until PE 0 has had every answer.
// No collective comes first, so the connection too is made without their help.
SCENARIO(target_computes) {
  static std::atomic<bool> answered{false};
  static std::vector<int> table(100'000, 7);
  const World world;
  if (world.my_pe() == 1) {
    world.parallel_for(
        0, std::stoi(arguments.at(0)),
        [](int) {
          while (!answered) {
          }
        },
        Schedule::fixed);
    return;
  }
  const auto timed = [&](const char* name, auto handler, const auto&... values) {
    const auto start = std::chrono::steady_clock::now();
    auto result = world.exec_am_pe(1, handler, values...).get();
    std::printf("%s %f\n", name,
                std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    return result;
  };
  timed(
      "put", [](const std::vector<int>& values) { return (table = values).size(); },
      std::vector(100'000, 8));
  require(timed("get", [] { return table; }).back() == 8, "the get sees the put");
  require(timed("atomic", [] { return std::atomic_ref(table[0]).fetch_add(1); }) == 8,
          "the atomic sees the put");
  world.exec_am_pe(1, [] { answered = true; }).get();
}

// The same for an array, whose owner is kept away from the moment that it has been made.
SCENARIO(owner_computes) {
  static std::atomic<bool> answered{false};
  const World world;
  const AtomicArray<int> array(world, 10'000);
  while (world.my_pe() == 1 && !answered) {
  }
  if (world.my_pe() == 1) return;
  const std::vector<int> indices(50'000, 9999);
  array.batch_add(indices, 1).get();
  require(array.batch_load(indices).get().back() == 50'000, "the load sees the additions");
  world.exec_am_pe(1, [] { answered = true; }).get();
}

}  // namespace
