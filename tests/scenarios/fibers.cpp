// What a switch of stacks must preserve.
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <exception>
#include <set>
#include <stdexcept>
#include <thread>

#include <boost/version.hpp>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using scenario::require;

thread_local int thread_marker = 0;

pid_t wait_often(const World& world) {
  constexpr int waits = 5000;
  const pid_t thread = gettid();
  const int* const marker = &thread_marker;
  for (int i = 0; i < waits; ++i) {
    if (i % 3 == 0) yield();
    if (i % 3 == 1) world.spawn([] { ++thread_marker; }).get();
    if (i % 3 == 2) world.exec_am_pe(scenario::next_pe(world), [] {}).get();
    // Through a volatile pointer to a function, so that the address is looked up afresh.
    const int* (*volatile current_marker)() = []() -> const int* { return &thread_marker; };
    require(gettid() == thread && current_marker() == marker, "a fiber stays on its thread");
  }
  return thread;
}

SCENARIO(fibers_keep_their_thread) {
  const World world;
  constexpr std::size_t tasks = 20;
  std::vector<Future<pid_t>> results(tasks);
  std::atomic<std::size_t> started{0};
  for (Future<pid_t>& result : results) {
    result = world.spawn([&] {
      // The first holds its thread until another thread has stolen a task.
      if (++started == 1) {
        while (started == 1) std::this_thread::yield();
      }
      return wait_often(world);
    });
  }
  std::set<pid_t> threads;
  for (Future<pid_t>& result : results) threads.insert(result.get());
  require(threads.size() > 1 && world.stats().steals > 0, "tasks were stolen");
}

/// Lets two tasks advance in step.
class Rendezvous {
 public:
  void meet() {
    const int round = arrivals_++ / 2;
    while (arrivals_ < 2 * (round + 1)) yield();
  }

 private:
  std::atomic<int> arrivals_{0};
};

struct WaitsWhileUnwinding {
  ~WaitsWhileUnwinding() {
    rendezvous.meet();
    in_flight = std::uncaught_exceptions();
    rendezvous.meet();
  }
  Rendezvous& rendezvous;
  int& in_flight;
};

void throw_and_wait(Rendezvous& rendezvous, const std::string& own) {
  int in_flight = -1;
  try {
    try {
      const WaitsWhileUnwinding guard{rendezvous, in_flight};
      throw std::runtime_error(own);
    } catch (...) {
      rendezvous.meet();
      require(std::uncaught_exceptions() == 0, "nothing is uncaught in a catch block");
      rendezvous.meet();
      throw;
    }
  } catch (const std::runtime_error& error) {
    require(error.what() == own, "a fiber rethrows its own exception");
  }
  require(in_flight == 1, "a fiber counts only its own uncaught exception");
  require(!std::current_exception(), "no exception is left over");
}

SCENARIO(fibers_keep_their_exceptions) {
  const World world;
  for (int round = 0; round < 100; ++round) {
    Rendezvous rendezvous;
    // A task's child starts on its worker, as there is no other and that one is not away.
    world
        .spawn([&] {
          Future<void> other = world.spawn([&] { throw_and_wait(rendezvous, "second"); });
          throw_and_wait(rendezvous, "first");
          other.get();
        })
        .get();

    // Tasks also run inside the waits of main.
    Future<void> task = world.spawn([&] { throw_and_wait(rendezvous, "task"); });
    throw_and_wait(rendezvous, "main");
    task.get();
  }
  require(std::uncaught_exceptions() == 0, "the uncaught count ends at 0");
  std::printf("boost %d\n", BOOST_VERSION);
}

}  // namespace
