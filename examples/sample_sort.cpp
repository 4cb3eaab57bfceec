// Sorts a distributed array, and checks the result.
//
//     lamellar-run -n 4 build/examples/sample_sort
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <random>
#include <span>

#include <lamellar/lamellar.hpp>

int main() {
  const lamellar::World world;
  const lamellar::UnsafeArray<std::uint64_t> keys(world, 200'000 * world.num_pes());
  const std::span own = keys.local_data();
  std::ranges::generate(own, std::mt19937_64(world.my_pe()));
  const std::uint64_t sum = keys.dist_iter().sum();

  keys.sort();

  const std::uint64_t before = world.exclusive_scan(own.back(), lamellar::op::max, 0);
  if (keys.dist_iter().sum() != sum || before > own.front() || !std::ranges::is_sorted(own))
    return 1;
  if (world.my_pe() == 0) std::cout << "sample_sort: " << keys.size() << " keys are in order\n";
}
