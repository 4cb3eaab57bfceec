// Chains of futures that are far longer than a stack is deep, or than there can be stacks.
#include <array>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using scenario::require;

Future<int> count_by_then(const World& world, int left) {
  return world.spawn([] {})
      .then([&world, left] {
        return left == 0 ? world.spawn([] { return 0; }) : count_by_then(world, left - 1);
      })
      .then([](int steps) { return steps + 1; });
}

Future<int> descend_by_spawn(const World& world, int left) {
  return world.spawn([&world, left] {
    return left == 0 ? world.spawn([] { return 7; }) : descend_by_spawn(world, left - 1);
  });
}

Future<int> descend_by_handler(Context& here, const Darc<int>& answer, int left) {
  if (left == 0) return here.world().spawn([&value = *answer] { return value; });
  return here.team().exec_am_pe((here.my_pe() + 1) % here.num_pes(), descend_by_handler, answer,
                                left - 1);
}

// The kind, and the number of steps.
SCENARIO(chains_futures) {
  const World world;
  const std::string& kind = arguments.at(0);
  const int steps = std::stoi(arguments.at(1));
  if (kind == "then") {
    require(count_by_then(world, steps).get() == steps + 1, "every step ran");
  } else if (kind == "spawn") {
    require(descend_by_spawn(world, steps).get() == 7, "the last step's result");
  } else if (kind == "handler") {
    Future<int> result = world.exec_am_pe(0, descend_by_handler, make_darc<int>(world, 7), steps);
    require(result.get() == 7, "the last step's result");
  } else {
    Event go;
    int finished = 0;
    Future<void> all = world.spawn([&] { go.wait(), ++finished; });
    for (int i = 0; i < steps; ++i) {
      std::vector<Future<void>> only;
      only.push_back(std::move(all));
      all = when_all(std::move(only));
    }
    go.set();
    all.get();
    require(finished == 1, "the first was waited for");
  }
}

// A frame as large as threaded OpenBLAS needs.
SCENARIO(uses_a_deep_stack) {
  const World world;
  static constexpr auto deep = [] {
    std::array<volatile char, std::size_t{6} << 20> frame;  // NOLINT(*-member-init)
    frame.front() = 1;
    frame.back() = 1;
    return frame.front() + frame.back();
  };
  require(world.spawn(deep).get() == 2 && world.exec_am_pe(0, deep).get() == 2, "both ran");
}

}  // namespace
