// The sort, and the exchange under it.
#include <numeric>

#include "benchmarks/measure.hpp"

namespace bench {
namespace {

using Keys = std::vector<std::uint64_t>;
using Array = lamellar::UnsafeArray<std::uint64_t>;

Keys random_keys(const World& world) { return random_indices(world, ~std::uint64_t{0}); }

Keys ascending_keys(const World& world) {
  Keys keys(updates);
  std::iota(keys.begin(), keys.end(), world.my_pe() * updates);
  return keys;
}

Keys descending_keys(const World& world) {
  Keys keys = ascending_keys(world);
  for (std::uint64_t& key : keys) key = ~key;
  return keys;
}

std::uint64_t checksum(const World& world, std::span<const std::uint64_t> keys) {
  std::uint64_t sum = 0;
  for (const std::uint64_t key : keys) sum += key * (key >> 7);
  return world.all_reduce(sum, lamellar::op::sum);
}

Result sort(const World& world, const Keys& keys) {
  const Array array(world, updates * world.num_pes());
  const std::span own = array.local_data();
  const Result result =
      rate(world, updates, [&] { array.sort(); }, [&] { std::ranges::copy(keys, own.begin()); });
  require(world.exclusive_scan(own.back(), lamellar::op::max, 0) <= own.front());
  require(std::ranges::is_sorted(own) && checksum(world, own) == checksum(world, keys));
  return result;
}

/// The whole process's, over its part of the array.
Result sort_peak(const World& world) {
  const Array array(world, updates * world.num_pes());
  std::ranges::generate(array.local_data(), std::mt19937_64(world.my_pe()));
  array.sort();
  const double peak = world.all_reduce(megabytes("VmHWM:"), lamellar::op::max);
  return {peak * 1e6 / static_cast<double>(array.local_data().size_bytes()), "x"};
}

/// Of 200 MB from each PE.
Result all_to_allv(const World& world) {
  const std::vector counts(world.num_pes(), updates * 5 / 2 / world.num_pes());
  const Keys values(counts.front() * counts.size(), world.my_pe());
  Keys received;
  const Result result = rate(
      world, values.size(), [&] { received = world.all_to_allv(values, counts).values; },
      [&] { received = Keys(); });
  for (std::size_t i = 0; i < received.size(); ++i) require(received[i] == i / counts.front());
  return result;
}

}  // namespace

void add_sorts(Kernels& kernels) {
  kernels.insert({{"sort_peak", sort_peak}, {"all_to_allv", all_to_allv}});
  const std::map<std::string, Keys (*)(const World&)> inputs{
      {"sort", random_keys},
      {"sort_equal", [](const World& /*world*/) { return Keys(updates, 7); }},
      {"sort_zipf", [](const World& world) { return zipf_indices(world, updates / 5); }},
      {"sort_sorted", ascending_keys},
      {"sort_reversed", descending_keys}};
  for (const auto& input : inputs)
    kernels[input.first] = [=](const World& world) { return sort(world, input.second(world)); };
}

}  // namespace bench
