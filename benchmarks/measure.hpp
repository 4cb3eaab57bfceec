#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include <lamellar/lamellar.hpp>

// What the kernels share.
namespace bench {

using lamellar::World;

inline constexpr std::size_t runs = 6;  // the first is a warm-up

// `--short` divides these by ten, for a slow network, as the yardstick does; `--long` multiplies
// them.
inline std::size_t updates = 10'000'000;
inline std::size_t latency_steps = 50'000;
inline std::size_t bulk_steps = 300;

struct Result {
  double value;
  const char* unit;
};

using Kernels = std::map<std::string, std::function<Result(const World&)>>;

void add_messaging(Kernels& kernels);
void add_containers(Kernels& kernels);
void add_maps(Kernels& kernels);
void add_sorts(Kernels& kernels);
void add_sparse(Kernels& kernels);
void add_scaling(Kernels& kernels);
void add_tasks(Kernels& kernels);
void add_locks(Kernels& kernels);

inline void require(bool holds) {
  if (!holds) throw lamellar::Error("a kernel gave a wrong result");
}

inline double median_of_runs(const std::function<double()>& measure) {
  std::array<double, runs> values{};
  std::ranges::generate(values, measure);
  std::sort(values.begin() + 1, values.end());
  return values[runs / 2];
}

/// The median of the runs, barrier to barrier, as the yardstick takes it. `prepare` is not timed.
inline double seconds(const World& world, const std::function<void()>& run,
                      const std::function<void()>& prepare = {}) {
  return median_of_runs([&] {
    if (prepare) prepare();
    world.barrier();
    const auto start = std::chrono::steady_clock::now();
    run();
    world.barrier();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  });
}

inline Result rate(const World& world, std::size_t count, const std::function<void()>& run,
                   const std::function<void()>& prepare = {}) {
  return {static_cast<double>(count) / seconds(world, run, prepare) / 1e6, "M/s"};
}

/// Keeps 1,024 futures of `start(i)` in flight, and gives each one's result to `take(i, result)`.
template <class Start, class Take>
Result rate_of_futures(const World& world, std::size_t count, Start start, Take take) {
  std::array<std::invoke_result_t<Start, std::size_t>, 1024> window;
  return rate(world, count, [&] {
    for (std::size_t i = 0; i < count + window.size(); ++i) {
      auto& future = window[i % window.size()];
      if (future.valid()) take(i - window.size(), future.get());
      if (i < count) future = start(i);
    }
  });
}

inline Result latency(const World& world, const std::function<void()>& step,
                      std::size_t steps = latency_steps) {
  const double time = seconds(world, [&] {
    for (std::size_t i = 0; i < steps; ++i) step();
  });
  return {time / static_cast<double>(steps) * 1e6, "us"};
}

inline std::vector<std::uint64_t> random_indices(const World& world, std::uint64_t bound) {
  std::mt19937_64 random(world.my_pe() + 1);
  std::vector<std::uint64_t> indices(updates);
  for (std::uint64_t& index : indices) index = random() % bound;
  return indices;
}

/// An index `k` has a chance in proportion to `1 / (k + 1)`.
inline std::vector<std::uint64_t> zipf_indices(const World& world, std::uint64_t bound) {
  std::mt19937_64 random(world.my_pe() + 1);
  std::uniform_real_distribution exponent(0.0, std::log(static_cast<double>(bound + 1)));
  std::vector<std::uint64_t> indices(updates);
  for (std::uint64_t& index : indices)
    index = std::min(bound, static_cast<std::uint64_t>(std::exp(exponent(random)))) - 1;
  return indices;
}

/// A word of 4 to 14 letters and digits for each index.
inline std::vector<std::string> as_words(const std::vector<std::uint64_t>& indices) {
  std::vector<std::string> words;
  words.reserve(indices.size());
  for (const std::uint64_t index : indices)
    words.push_back(std::string(3 + index % 5, 'w') + std::to_string(index));
  return words;
}

/// This process's `VmRSS:`, or its peak, `VmHWM:`. A kernel that asks should run alone.
inline double megabytes(const std::string& name) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != name;) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024 / 1e6;
}

}  // namespace bench
