// What more workers gain, and what more PEs cost.
#include <ctime>
#include <numeric>

#include "benchmarks/measure.hpp"

namespace bench {
namespace {

/// Calls `send(key)` for each, with an equal share on each worker.
template <class Key, class Send>
Result from_all_workers(const World& world, const std::vector<Key>& keys, Send send,
                        const std::function<void()>& prepare = {}) {
  const std::size_t workers = world.config().threads;
  const auto run = [&] {
    world.parallel_for(0, workers, [&](std::size_t worker) {
      const std::size_t end = keys.size() * (worker + 1) / workers;
      for (std::size_t i = keys.size() * worker / workers; i < end; ++i) send(keys[i]);
    });
    world.wait_all();
  };
  return rate(world, updates, run, prepare);
}

lamellar::PerWorker<std::uint64_t>* handled = nullptr;

/// Each handler adds to a sum of its thread's, as a shared one would be all that was measured.
Result parallel_post(const World& world) {
  lamellar::PerWorker<std::uint64_t> sums(world, std::uint64_t{0});
  handled = &sums;
  const Result result =
      from_all_workers(world, random_indices(world, world.num_pes()), [&](lamellar::Pe pe) {
        world.post(pe, [](std::uint64_t value) { handled->local() += value; }, 1);
      });
  const std::uint64_t own = std::accumulate(sums.begin(), sums.end(), std::uint64_t{0});
  require(world.all_reduce(own, lamellar::op::sum) == runs * updates * world.num_pes());
  handled = nullptr;
  return result;
}

Result parallel_array_post(const World& world) {
  const lamellar::AtomicArray<std::uint64_t> table(world, 1'000'000 * world.num_pes());
  const Result result =
      from_all_workers(world, random_indices(world, table.size()),
                       [&](std::uint64_t index) { table.post(lamellar::op::add, index, 1); });
  require(table.sum().get() == runs * updates * world.num_pes());
  return result;
}

template <class Key>
Result count_keys(const World& world, const std::vector<Key>& keys) {
  const lamellar::HashMap<Key, std::uint64_t> counts(world);
  const Result result = from_all_workers(
      world, keys,
      [&](const Key& key) { counts.post_visit(key, [](std::uint64_t& count) { ++count; }); },
      [&] { counts.clear(); });
  std::uint64_t total = 0;
  counts.for_each([&](const Key& /*key*/, std::uint64_t count) { total += count; });
  require(world.all_reduce(total, lamellar::op::sum) == updates * world.num_pes());
  return result;
}

Result parallel_count(const World& world) {
  return count_keys(world, random_indices(world, updates / 5));
}

Result parallel_count_words(const World& world) {
  return count_keys(world, as_words(random_indices(world, updates / 5)));
}

/// The CPU time of all PEs for each index, waiting included. PEs that share a core share its
/// caches, so the table has the same size for any number of them.
Result histogram_cpu_time(const World& world) {
  const lamellar::AtomicArray<std::uint64_t> table(world, 2'000'000,
                                                   lamellar::Distribution::cyclic);
  const std::vector<std::uint64_t> indices = random_indices(world, table.size());
  const double time = median_of_runs([&] {
    const std::clock_t start = std::clock();
    table.batch_add(indices, 1).get();
    world.barrier();
    const double own = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    return world.all_reduce(own, lamellar::op::mean);
  });
  require(table.sum().get() == runs * updates * world.num_pes());
  return {time / static_cast<double>(updates) * 1e9, "ns"};
}

}  // namespace

void add_scaling(Kernels& kernels) {
  kernels.insert({{"parallel_post", parallel_post},
                  {"parallel_array_post", parallel_array_post},
                  {"parallel_count", parallel_count},
                  {"parallel_count_words", parallel_count_words},
                  {"histogram_cpu_time", histogram_cpu_time}});
}

}  // namespace bench
