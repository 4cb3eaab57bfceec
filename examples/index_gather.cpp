// Every PE reads random elements of one distributed table.
//
//     lamellar-run -n 2 build/examples/index_gather
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

#include <lamellar/lamellar.hpp>

int main() {
  constexpr std::size_t reads_per_pe = 1'000'000;
  const lamellar::World world;
  const lamellar::AtomicArray<std::uint64_t> table(world, 1000 * world.num_pes());

  // Each PE fills its own part, and the barrier publishes that.
  std::size_t offset = 0;
  for (const auto element : table.local_data()) element.store(3 * table.global_index(offset++));
  world.barrier();

  std::mt19937_64 random(world.my_pe());
  std::vector<std::size_t> indices(reads_per_pe);
  for (std::size_t& index : indices) index = random() % table.size();

  const std::vector<std::uint64_t> values = table.batch_load(indices).get();

  std::size_t wrong = 0;
  for (std::size_t i = 0; i < indices.size(); ++i) wrong += values[i] == 3 * indices[i] ? 0 : 1;
  wrong = world.all_reduce(wrong, lamellar::op::sum);
  if (world.my_pe() == 0) {
    std::cout << "index_gather: " << reads_per_pe * world.num_pes() << " reads, " << wrong
              << " wrong\n";
  }
  return wrong == 0 ? 0 : 1;
}
