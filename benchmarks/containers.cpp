// Arrays, their iterators and matrices.
#include <cmath>

#include "benchmarks/measure.hpp"

namespace bench {
namespace {

using lamellar::Distribution;
using Table = lamellar::AtomicArray<std::uint64_t>;
using LockedTable = lamellar::LocalLockArray<std::uint64_t>;

template <class Array = Table>
Result histogram(const World& world, std::size_t per_pe, Distribution distribution) {
  const Array table(world, per_pe * world.num_pes(), distribution);
  const auto indices = random_indices(world, table.size());
  const Result result = rate(world, updates, [&] { table.batch_add(indices, 1).get(); });
  require(table.sum().get() == runs * updates * world.num_pes());
  return result;
}

template <class Array = Table>
Result index_gather(const World& world, std::size_t per_pe, Distribution distribution) {
  std::vector<std::uint64_t> own(per_pe);
  for (std::size_t i = 0; i < per_pe; ++i) own[i] = 3 * (world.my_pe() * per_pe + i);
  const auto table = Array::from_local(world, own, distribution);
  const auto indices = random_indices(world, table.size());
  std::vector<std::uint64_t> values(updates);
  const Result result = rate(world, updates, [&] { table.batch_load_into(indices, values).get(); });
  require(
      std::ranges::equal(values, indices, {}, {}, [](std::uint64_t index) { return 3 * index; }));
  return result;
}

Result array_fetch_adds(const World& world) {
  const Table table(world, 1'000'000 * world.num_pes(), Distribution::cyclic);
  const auto indices = random_indices(world, table.size());
  const std::size_t count = updates / 5;
  const Result result = rate_of_futures(
      world, count, [&](std::size_t i) { return table.fetch_add(indices[i], 1); },
      [](std::size_t /*i*/, std::uint64_t /*before*/) {});
  require(table.sum().get() == runs * count * world.num_pes());
  return result;
}

template <class Array = Table, bool Visits = false>
Result array_post(const World& world, std::size_t per_pe) {
  const Array table(world, per_pe * world.num_pes(), Distribution::cyclic);
  const auto indices = random_indices(world, table.size());
  const Result result = rate(world, updates, [&] {
    for (const std::uint64_t index : indices) {
      if constexpr (Visits) {
        table.post_visit(index, [](std::uint64_t& count, std::uint64_t by) { count += by; }, 1);
      } else {
        table.post(lamellar::op::add, index, 1);
      }
    }
    world.wait_all();
  });
  require(table.sum().get() == runs * updates * world.num_pes());
  return result;
}

using Numbers = lamellar::UnsafeArray<std::uint64_t>;

/// Sums the squares of this PE's share, and checks the total over all PEs.
template <class SumSquares>
Result sum_squares(const World& world, SumSquares sum) {
  const Numbers numbers(world, updates * world.num_pes());
  numbers.fill(3);
  return rate(world, updates, [&] { require(sum(numbers) == 9 * numbers.size()); });
}

Result dist_iter_sum(const World& world) {
  return sum_squares(world, [](const Numbers& numbers) {
    return numbers.dist_iter().map([](std::uint64_t number) { return number * number; }).sum();
  });
}

Result plain_loop_sum(const World& world) {
  return sum_squares(world, [&](const Numbers& numbers) {
    std::uint64_t sum = 0;
    for (const std::uint64_t number : numbers.local_data()) sum += number * number;
    return world.all_reduce(sum, lamellar::op::sum);
  });
}

/// PE 0 reads PE 1's share.
template <class Read>
Result read_remote(const World& world, Read read) {
  const Numbers numbers(world, updates * world.num_pes());
  numbers.fill(3);
  const Numbers remote = numbers.sub_array(numbers.size() - updates, numbers.size());
  return rate(world, updates, [&] {
    if (world.my_pe() == 0) read(remote);
  });
}

Result onesided_iter(const World& world) {
  return read_remote(world, [](const Numbers& remote) {
    std::uint64_t sum = 0;
    for (const std::uint64_t number : remote.onesided_iter()) sum += number;
    require(sum == 3 * remote.size());
  });
}

Result bulk_get(const World& world) {
  std::vector<std::uint64_t> target(updates);
  return read_remote(world, [&](const Numbers& remote) {
    target.back() = 0;
    remote.get_into(0, target).get();
    require(target.back() == 3);
  });
}

/// Of 1 GB, as `compare` has NumPy compute it.
Result column_variance(const World& world) {
  constexpr std::size_t rows = 125'000;
  const lamellar::Matrix<double> matrix(world, rows, 1000);
  matrix.fill([](std::size_t i, std::size_t j) { return (i + j) % 2; });
  return rate(world, rows * matrix.cols(), [&] {
    const double variance = matrix.col_aggregate(lamellar::Aggregate::var).load(0).get();
    require(std::abs(variance - 0.25 * rows / (rows - 1)) < 1e-12);
  });
}

}  // namespace

void add_containers(Kernels& kernels) {
  kernels.insert({{"dist_iter_sum", dist_iter_sum},
                  {"plain_loop_sum", plain_loop_sum},
                  {"onesided_iter", onesided_iter},
                  {"bulk_get", bulk_get},
                  {"array_fetch_adds", array_fetch_adds},
                  {"column_variance", column_variance}});
  kernels["locked_array_post_1k"] = [](const World& world) {
    return array_post<LockedTable>(world, 1000);
  };
  // These send every index, where an AtomicArray this small combines the repeats.
  kernels["locked_histogram_1k"] = [](const World& world) {
    return histogram<LockedTable>(world, 1000, Distribution::cyclic);
  };
  kernels["locked_index_gather_1k"] = [](const World& world) {
    return index_gather<LockedTable>(world, 1000, Distribution::cyclic);
  };
  const std::map<std::string, std::size_t> sizes{{"_1k", 1000}, {"_1m", 1'000'000}};
  const std::map<std::string, Distribution> layouts{{"", Distribution::cyclic},
                                                    {"_block", Distribution::block}};
  for (const auto& size : sizes) {
    kernels["array_visit" + size.first] = [=](const World& world) {
      return array_post<Table, true>(world, size.second);
    };
    kernels["array_post" + size.first] = [=](const World& world) {
      return array_post(world, size.second);
    };
    for (const auto& layout : layouts) {
      const std::string suffix = size.first + layout.first;
      kernels["histogram" + suffix] = [=](const World& world) {
        return histogram(world, size.second, layout.second);
      };
      kernels["index_gather" + suffix] = [=](const World& world) {
        return index_gather(world, size.second, layout.second);
      };
    }
  }
}

}  // namespace bench
