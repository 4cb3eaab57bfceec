// A random permutation by throwing darts, as in the bale suite. Each number is thrown at a board
// twice the size until it lands on an empty place, and the board is then read in order.
//
//     lamellar-run -n 4 build/examples/random_permutation
#include <cstdint>
#include <iostream>
#include <numeric>
#include <random>
#include <vector>

#include <lamellar/lamellar.hpp>

int main() {
  constexpr std::size_t per_pe = 100'000;
  constexpr std::int64_t empty = -1;
  const lamellar::World world;
  const std::size_t size = per_pe * world.num_pes();
  lamellar::AtomicArray<std::int64_t> board(world, 2 * size);
  board.fill(empty);

  std::mt19937_64 random(world.my_pe());
  std::vector<std::int64_t> darts(per_pe);
  std::iota(darts.begin(), darts.end(), per_pe * world.my_pe());
  while (!darts.empty()) {
    std::vector<std::size_t> places(darts.size());
    for (std::size_t& place : places) place = random() % board.size();
    const auto throws = board.batch_compare_exchange(places, empty, darts).get();
    std::vector<std::int64_t> missed;
    for (std::size_t i = 0; i < darts.size(); ++i) {
      if (!throws[i].exchanged) missed.push_back(darts[i]);
    }
    darts.swap(missed);
  }

  // The conversion waits for every PE's darts.
  const auto permutation = std::move(board)
                               .into_read_only()
                               .dist_iter()
                               .filter([](std::int64_t place) { return place != empty; })
                               .collect<lamellar::ReadOnlyArray<std::int64_t>>();

  // The check: each number is there once.
  const lamellar::AtomicArray<int> seen(world, size);
  seen.batch_add(permutation.local_data(), 1).get();
  world.barrier();
  const std::size_t once = seen.dist_iter().filter([](int times) { return times == 1; }).count();
  if (world.my_pe() == 0)
    std::cout << "random_permutation: " << once << " of " << size << " numbers appear once\n";
  return once == size ? 0 : 1;
}
