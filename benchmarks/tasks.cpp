// The executor. `tbb.cpp` has the same kernels.
#include "benchmarks/measure.hpp"
#include "benchmarks/task_loads.hpp"

namespace bench {
namespace {

std::uint64_t fibonacci(const World& world, unsigned n) {
  if (n < 2) return n;
  auto first = world.spawn([&world, n] { return fibonacci(world, n - 1); });
  const std::uint64_t second = fibonacci(world, n - 2);
  return first.get() + second;
}

Result spawn_and_wait(const World& world) {
  return latency(world, [&] { require(fibonacci(world, fibonacci_of) == fibonacci_result); }, 1);
}

Result uneven_loop(const World& world) {
  std::vector<std::uint64_t> values(uneven_steps);
  const auto loop = [&] {
    world.parallel_for(0, uneven_steps,
                       [&](std::size_t step) { values[step] = uneven_work(step); });
  };
  const Result result = latency(world, loop, 1);
  require(std::ranges::count(values, 0) == 0);
  return result;
}

}  // namespace

void add_tasks(Kernels& kernels) {
  kernels.insert({{"spawn_and_wait", spawn_and_wait}, {"uneven_loop", uneven_loop}});
}

}  // namespace bench
