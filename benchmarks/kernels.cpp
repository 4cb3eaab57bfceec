// The kernels that `compare` sets against the MPI yardstick. Each checks its result, and prints
// "name value unit". Rates are per PE. Arguments name the kernels to run; none runs all.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

using lamellar::Distribution;
using lamellar::World;
using Table = lamellar::AtomicArray<std::uint64_t>;

constexpr std::size_t runs = 6;  // the first is a warm-up

// `--short` divides these by ten, for a slow network, as the yardstick does.
std::size_t updates = 10'000'000;
std::size_t latency_steps = 50'000;
std::size_t bulk_steps = 300;

constexpr std::size_t mebibyte = std::size_t{1} << 20;

struct Result {
  double value;
  const char* unit;
};

void require(bool holds) {
  if (!holds) throw lamellar::Error("a kernel gave a wrong result");
}

/// The median of the runs, barrier to barrier, as the yardstick takes it.
double seconds(const World& world, const std::function<void()>& run) {
  std::array<std::chrono::duration<double>, runs> times{};
  for (auto& time : times) {
    world.barrier();
    const auto start = std::chrono::steady_clock::now();
    run();
    world.barrier();
    time = std::chrono::steady_clock::now() - start;
  }
  std::sort(times.begin() + 1, times.end());
  return times[runs / 2].count();
}

Result rate(const World& world, std::size_t count, const std::function<void()>& run) {
  return {static_cast<double>(count) / seconds(world, run) / 1e6, "M/s"};
}

Result latency(const World& world, const std::function<void()>& step,
               std::size_t steps = latency_steps) {
  const double time = seconds(world, [&] {
    for (std::size_t i = 0; i < steps; ++i) step();
  });
  return {time / static_cast<double>(steps) * 1e6, "us"};
}

lamellar::Pe next_pe(const World& world) { return (world.my_pe() + 1) % world.num_pes(); }

std::vector<std::uint64_t> random_indices(const World& world, std::uint64_t bound) {
  std::mt19937_64 random(world.my_pe() + 1);
  std::vector<std::uint64_t> indices(updates);
  for (std::uint64_t& index : indices) index = random() % bound;
  return indices;
}

Result histogram(const World& world, std::size_t per_pe, Distribution distribution) {
  const Table table(world, per_pe * world.num_pes(), distribution);
  const auto indices = random_indices(world, table.size());
  const Result result = rate(world, updates, [&] { table.batch_add(indices, 1).get(); });
  require(table.sum().get() == runs * updates * world.num_pes());
  return result;
}

Result index_gather(const World& world, std::size_t per_pe, Distribution distribution) {
  const Table table(world, per_pe * world.num_pes(), distribution);
  std::size_t offset = 0;
  for (const auto element : table.local_data()) element.store(3 * table.global_index(offset++));
  const auto indices = random_indices(world, table.size());
  std::vector<std::uint64_t> values(updates);
  const Result result = rate(world, updates, [&] { table.batch_load_into(indices, values).get(); });
  require(
      std::ranges::equal(values, indices, {}, {}, [](std::uint64_t index) { return 3 * index; }));
  return result;
}

std::atomic<std::uint64_t> posted{0};

template <int Name>
constexpr auto add_to_posted =
    [](std::uint64_t value) { posted.fetch_add(value, std::memory_order_relaxed); };

/// `send(peer, value)` must get the value added to `posted` there.
template <class Send>
Result post_rate(const World& world, std::size_t count, Send send) {
  const lamellar::Pe peer = next_pe(world);
  posted = 0;
  const Result result = rate(world, count, [&] {
    for (std::uint64_t i = 0; i < count; ++i) send(peer, i);
    world.wait_all();
  });
  require(posted == runs * (count * (count - 1) / 2));
  return result;
}

Result post(const World& world) {
  return post_rate(world, updates, [&](lamellar::Pe peer, std::uint64_t value) {
    world.post(peer, add_to_posted<0>, value);
  });
}

/// Each message is for another handler than the one before.
Result post_mixed(const World& world) {
  return post_rate(world, updates / 10, [&](lamellar::Pe peer, std::uint64_t value) {
    if (value % 2 == 0) {
      world.post(peer, add_to_posted<0>, value);
    } else {
      world.post(peer, add_to_posted<1>, value);
    }
  });
}

Result round_trip(const World& world) {
  std::uint64_t word = 0;
  const Result result = latency(world, [&] {
    if (world.my_pe() != 0) return;
    word =
        world.exec_am_pe(next_pe(world), [](std::uint64_t value) { return value + 1; }, word).get();
  });
  require(world.my_pe() != 0 || word == runs * latency_steps);
  return result;
}

Result barrier(const World& world) {
  return latency(world, [&] { world.barrier(); });
}

Result all_reduce(const World& world) {
  double sum = 0;
  const Result result = latency(world, [&] { sum = world.all_reduce(1.0, lamellar::op::sum); });
  require(sum == static_cast<double>(world.num_pes()));
  return result;
}

Result all_reduce_bulk(const World& world) {
  std::vector<double> values(mebibyte / sizeof(double));
  const auto reduce = [&] { world.all_reduce_in_place(values, lamellar::op::sum); };
  const Result result = latency(world, reduce, bulk_steps);
  std::ranges::fill(values, 1);
  reduce();
  require(std::ranges::count(values, world.num_pes()) == std::ssize(values));
  return result;
}

Result broadcast_bulk(const World& world) {
  std::vector<double> values(mebibyte / sizeof(double), world.my_pe() == 0 ? 1 : 0);
  const Result result = latency(world, [&] { world.broadcast_in_place(values, 0); }, bulk_steps);
  require(std::ranges::count(values, 1) == std::ssize(values));
  return result;
}

Result region_put(const World& world) {
  const lamellar::SharedMemoryRegion<char> region(world, mebibyte);
  const std::vector<char> block(mebibyte, 1);
  const Result each = latency(
      world,
      [&] {
        if (world.my_pe() == 0) region.put(next_pe(world), 0, block).get();
      },
      bulk_steps);
  require(world.my_pe() != 1 || std::ranges::equal(region.local(), block));
  return {mebibyte / each.value / 1e3, "GB/s"};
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

/// Calls `update` with random keys below a bound.
template <class Update>
Result count_keys(const World& world, std::size_t keys, Update update) {
  const auto indices = random_indices(world, keys);
  return rate(world, updates, [&] {
    for (const std::uint64_t key : indices) update(key);
    world.wait_all();
  });
}

Result post_visit(const World& world, std::size_t per_pe) {
  const lamellar::HashMap<std::uint64_t, std::uint64_t> counts(world);
  const Result result = count_keys(world, per_pe * world.num_pes(), [&](std::uint64_t key) {
    counts.post_visit(key, [](std::uint64_t& count) { ++count; });
  });
  std::uint64_t total = 0;
  counts.for_each([&](std::uint64_t /*key*/, std::uint64_t count) { total += count; });
  require(world.all_reduce(total, lamellar::op::sum) == runs * updates * world.num_pes());
  return result;
}

Result unordered_map(const World& world, std::size_t per_pe) {
  std::unordered_map<std::uint64_t, std::uint64_t> counts;
  const Result result = count_keys(world, per_pe, [&](std::uint64_t key) { ++counts[key]; });
  std::uint64_t total = 0;
  for (const auto& entry : counts) total += entry.second;
  require(total == runs * updates);
  return result;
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

using Kernels = std::map<std::string, std::function<Result(const World&)>>;

Kernels all_kernels() {
  Kernels kernels{{"post", post},
                  {"post_mixed", post_mixed},
                  {"round_trip", round_trip},
                  {"barrier", barrier},
                  {"all_reduce_8", all_reduce},
                  {"all_reduce_1mib", all_reduce_bulk},
                  {"broadcast_1mib", broadcast_bulk},
                  {"put_1mib", region_put},
                  {"dist_iter_sum", dist_iter_sum},
                  {"plain_loop_sum", plain_loop_sum},
                  {"onesided_iter", onesided_iter},
                  {"bulk_get", bulk_get},
                  {"column_variance", column_variance}};
  const std::map<std::string, std::size_t> sizes{{"_1k", 1000}, {"_1m", 1'000'000}};
  const std::map<std::string, Distribution> layouts{{"", Distribution::cyclic},
                                                    {"_block", Distribution::block}};
  for (const auto& size : sizes) {
    kernels["post_visit" + size.first] = [=](const World& world) {
      return post_visit(world, size.second);
    };
    kernels["unordered_map" + size.first] = [=](const World& world) {
      return unordered_map(world, size.second);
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
  return kernels;
}

}  // namespace

int main(int argc, char** argv) {
  const World world;
  const Kernels kernels = all_kernels();
  std::vector<std::string> names(argv + 1, argv + argc);
  if (std::erase(names, "--short") != 0) {
    updates /= 10;
    latency_steps /= 10;
    bulk_steps /= 10;
  }
  if (names.empty()) {
    for (const auto& kernel : kernels) names.push_back(kernel.first);
  }
  for (const std::string& name : names) {
    if (!kernels.contains(name)) throw lamellar::Error("there is no kernel called " + name);
    const Result result = kernels.at(name)(world);
    if (world.my_pe() == 0) std::printf("%s %.4g %s\n", name.c_str(), result.value, result.unit);
  }
}
