// Jobs that stall, or that write statistics and a trace.
#include <cstdio>
#include <thread>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using namespace std::chrono_literals;

/// Prints the line after the call's, on which the wait is.
void expect_next_line(std::source_location where = std::source_location::current()) {
  std::printf("reports.cpp:%u\n", where.line() + 1);
}

// Only PE 0 reads the test's input, and lets everything go on at its end.
SCENARIO(stalls_in) {
  const World world;
  static Event go;
  const std::string& kind = arguments.at(0);
  const Team team = world.split(0, -static_cast<std::int64_t>(world.my_pe()));
  const SharedMemoryRegion<int> signals(world, 1);
  const auto waits = [] { go.wait(); };
  if (world.my_pe() == 0) {
    std::getchar();
    world.post_all([] { go.set(); });
    signals.fetch_add(1, 0, 1).get();
  } else if (world.my_pe() == 2) {
    while (!go.wait_for(1h)) {
    }
  }
  if (kind == "barrier") {
    expect_next_line();
    world.barrier();
  } else if (kind == "team") {
    expect_next_line();
    static_cast<void>(team.all_gather(1));
  } else if (kind == "array") {
    expect_next_line();
    const AtomicArray<int> array(world, 1);
  } else if (world.my_pe() != 1) {
    return;
  } else if (kind == "future") {
    world.exec_am_pe(0, [] { return reply_with([] {}); }).get();
    expect_next_line();
    world.exec_am_pe(2, waits).get();
  } else if (kind == "tasks") {
    expect_next_line();
    for (int i = 0; i < 3; ++i) world.spawn([] { go.wait(); }).detach();
    while (!go.wait_for(1h)) {
    }
  } else if (kind == "thread") {
    expect_next_line();
    std::thread([] { go.wait(); }).join();
  } else {
    expect_next_line();
    signals.wait_until(0, 1);
  }
}

struct Tick {
  void operator()(std::uint64_t /*number*/) const { const TraceSpan span("in a handler"); }
};

// PE n posts 100 * (n + 1) messages to the next.
SCENARIO(is_observed) {
  const TraceSpan too_early("before the World");
  const World world;
  std::filesystem::current_path("/");
  const TraceSpan whole("a \"quoted\" name\n\xff");
  for (std::uint64_t i = 0; i < 100 * (world.my_pe() + 1); ++i)
    world.post(scenario::next_pe(world), Tick{}, i);
  world.parallel_for(0, 8, [](int /*index*/) {
    const TraceSpan span("suspends");
    sleep_for(1ms);
  });
  std::thread([] { const TraceSpan span("own thread"); }).join();
  for (std::size_t i = std::stoul(arguments.at(0)); i > 0; --i) const TraceSpan span("many");
  if (world.my_pe() == 0) std::this_thread::sleep_for(300ms);
  world.barrier();
}

}  // namespace
