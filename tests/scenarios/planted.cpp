// Faults inside tasks, which a sanitizer must see through the switches of stack.
#include <array>
#include <atomic>
#include <thread>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;

SCENARIO(overruns_an_array) {
  const World world;
  world
      .spawn([&] {
        std::array<volatile int, 4> numbers{};
        yield();
        numbers.data()[std::stoul(arguments.at(0))] = 1;  // NOLINT(*-simplify-subscript-expr)
      })
      .get();
}

SCENARIO(races) {
  const World world;
  volatile int unguarded = 0;
  std::atomic<int> started{0};
  const auto write = [&] {
    started.fetch_add(1, std::memory_order_relaxed);
    while (started.load(std::memory_order_relaxed) < 2) std::this_thread::yield();
    // Several times, as the detector can miss two accesses that come at the same instant.
    for (int i = 0; i < 100; ++i) {
      unguarded = i;
      std::this_thread::yield();
    }
  };
  Future<void> first = world.spawn(write);
  world.spawn(write).get();
  first.get();
  scenario::require(unguarded != 0, "both tasks wrote");
}

}  // namespace
