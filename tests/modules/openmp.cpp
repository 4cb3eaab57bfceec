// Prints the number of workers, and the CPUs that `main` and another worker may run on.
#include <omp.h>
#include <sched.h>

#include <atomic>
#include <cstdio>

#include <lamellar/lamellar.hpp>

namespace {

int count_own_cpus() {
  cpu_set_t mask;
  sched_getaffinity(0, sizeof mask, &mask);
  return CPU_COUNT(&mask);
}

}  // namespace

int main() {
  if (omp_get_max_threads() == 0) return 1;
  const lamellar::World world;
  std::atomic<int> elsewhere{0};
  world.spawn([&] { elsewhere = count_own_cpus(); }).detach();
  while (elsewhere == 0) {
  }
  std::printf("%zu %d %d\n", world.num_threads(), count_own_cpus(), elsewhere.load());
}
