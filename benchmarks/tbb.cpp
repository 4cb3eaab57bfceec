// The kernels of `tasks.cpp` on oneTBB, with two threads.
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_group.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

#include "benchmarks/task_loads.hpp"

namespace {

std::uint64_t fibonacci(unsigned n) {
  if (n < 2) return n;
  std::uint64_t first = 0;
  tbb::task_group group;
  group.run([&first, n] { first = fibonacci(n - 1); });
  const std::uint64_t second = fibonacci(n - 2);
  group.wait();
  return first + second;
}

/// The median of five runs after a warm-up.
void report(const char* name, const auto& run) {
  std::array<std::chrono::duration<double, std::micro>, 6> times{};
  for (auto& time : times) {
    const auto start = std::chrono::steady_clock::now();
    run();
    time = std::chrono::steady_clock::now() - start;
  }
  std::sort(times.begin() + 1, times.end());
  std::printf("%s %.4g us\n", name, times[3].count());
}

}  // namespace

int main() {
  const tbb::global_control threads(tbb::global_control::max_allowed_parallelism, 2);
  std::uint64_t result = 0;
  report("spawn_and_wait", [&] { result = fibonacci(bench::fibonacci_of); });
  std::vector<std::uint64_t> values(bench::uneven_steps);
  report("uneven_loop", [&] {
    tbb::parallel_for(std::size_t{0}, values.size(),
                      [&](std::size_t step) { values[step] = bench::uneven_work(step); });
  });
  return result == bench::fibonacci_result && std::ranges::count(values, 0) == 0 ? 0 : 1;
}
