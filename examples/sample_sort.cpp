// Sorts a distributed array. A sample of the keys decides which range of them each PE is to sort.
//
//     lamellar-run -n 4 build/examples/sample_sort
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

using Key = std::uint64_t;
using Keys = lamellar::UnsafeArray<Key>;

Keys sorted(const Keys& keys) {
  constexpr std::size_t samples_per_pe = 64;
  const lamellar::Team team = keys.team();
  auto sample = keys.dist_iter()
                    .step_by(keys.size() / (samples_per_pe * team.num_pes()) + 1)
                    .collect<std::vector<Key>>();
  std::ranges::sort(sample);

  std::vector<std::vector<Key>> buckets(team.num_pes());
  for (const Key key : keys.local_data()) {
    const auto below =
        static_cast<std::size_t>(std::ranges::lower_bound(sample, key) - sample.begin());
    buckets[below * buckets.size() / (sample.size() + 1)].push_back(key);
  }
  std::vector<Key> own;
  for (const std::vector<Key>& bucket : team.all_to_all(buckets))
    own.insert(own.end(), bucket.begin(), bucket.end());
  std::ranges::sort(own);
  return Keys::from_local(team, own);
}

}  // namespace

int main() {
  const lamellar::World world;
  const Keys keys(world, 200'000 * world.num_pes());
  std::ranges::generate(keys.local_data(), std::mt19937_64(world.my_pe()));

  const Keys result = sorted(keys);
  if (result.dist_iter().sum() != keys.dist_iter().sum()) return 1;
  if (world.my_pe() != 0) return 0;
  Key last = 0;
  for (const Key key : result.onesided_iter()) {
    if (key < std::exchange(last, key)) return 1;
  }
  std::cout << "sample_sort: " << result.size() << " keys are in order\n";
}
