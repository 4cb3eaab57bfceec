// Every PE adds 1 to random elements of one distributed table.
//
//     lamellar-run -n 2 build/examples/histogram
#include <chrono>
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

#include <lamellar/lamellar.hpp>

int main() {
  constexpr std::size_t updates_per_pe = 1'000'000;
  const lamellar::World world;
  const lamellar::AtomicArray<std::uint64_t> table(world, 50'000 * world.num_pes(),
                                                   lamellar::Distribution::cyclic);

  std::mt19937_64 random(world.my_pe());
  std::vector<std::size_t> indices(updates_per_pe);
  for (std::size_t& index : indices) index = random() % table.size();

  world.barrier();
  const auto start = std::chrono::steady_clock::now();
  table.batch_add(indices, 1).get();  // ready when every owner has applied its share
  world.barrier();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  const std::uint64_t total = table.sum().get();
  if (world.my_pe() == 0) {
    std::cout << "histogram: " << total << " updates on " << world.num_pes() << " PEs in "
              << time.count() << " ms\n";
  }
  return total == updates_per_pe * world.num_pes() ? 0 : 1;
}
