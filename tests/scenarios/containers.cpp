// Matrices, bags and the parameter server.
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <thread>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;

template <class T>
void print_aggregates(const World& world, const std::string& path, Partition partition) {
  const auto matrix = Matrix<T>::load_npy(world, path, partition);
  const std::string label = path + (partition == Partition::rows ? ".rows" : ".cols");
  matrix.save_npy(label);
  const auto print = [&](const char* name, const char* axis, auto compute) {
    std::string line = label + ' ' + name + ' ' + axis;
    try {
      for (const auto value : compute()) {
        std::array<char, 32> text{};
        std::snprintf(text.data(), text.size(), " %.17g", static_cast<double>(value));
        line += text.data();
      }
    } catch (const Error&) {
      line += " error";
    }
    if (world.my_pe() + 1 == world.num_pes()) std::puts(line.c_str());
  };
  for (int number = 0;
       const char* name : {"sum", "sum_sq", "prod", "mean", "min", "max", "var", "stddev"}) {
    const auto kind = static_cast<Aggregate>(number++);
    print(name, "None", [&] { return std::array{matrix.aggregate(kind)}; });
    print(name, "0", [&] { return matrix.col_aggregate(kind).to_vector().get(); });
    print(name, "1", [&] { return matrix.row_aggregate(kind).to_vector().get(); });
  }
  print("argmin", "0", [&] { return matrix.col_argmin().to_vector().get(); });
  print("argmax", "0", [&] { return matrix.col_argmax().to_vector().get(); });
  print("argmin", "1", [&] { return matrix.row_argmin().to_vector().get(); });
  print("argmax", "1", [&] { return matrix.row_argmax().to_vector().get(); });
}

// Loads each FILE in both partitions, saves it as FILE.rows and FILE.cols, and prints a line for
// each aggregate: that name, the aggregate, NumPy's axis and the values.
SCENARIO(matrix_aggregates) {
  const World world;
  for (const std::string& path : arguments) {
    const bool is_float = read_npy_info(world, path).dtype == "float32";
    for (const Partition partition : {Partition::rows, Partition::cols})
      (is_float ? print_aggregates<float> : print_aggregates<double>)(world, path, partition);
  }
}

// Pushes to 100,000 of 2^64 - 1 keys, and pulls twenty times as many. The server prints its peak
// memory in kilobytes.
SCENARIO(sparse_parameters) {
  const World world;
  const Roles roles(world, world.my_pe() == 0 ? Role::server : Role::worker);
  const ParameterServer<float> values(roles, ~std::uint64_t{0}, 4);
  std::vector<std::uint64_t> keys(10'000);
  for (std::uint64_t round = 0, next = 0; round < 200 && roles.role() == Role::worker; ++round) {
    for (std::uint64_t& key : keys) key = ++next * 0x9e3779b97f4a7c15;
    if (round < 10) values.push(keys, std::vector<float>(4 * keys.size(), 1)).get();
    scenario::require(values.pull(keys).get().back() == (round < 10 ? 1.0F : 0.0F), "the value");
  }
  world.barrier();
  if (world.my_pe() == 0) std::puts(scenario::status_field("VmHWM:").c_str());
}

SCENARIO(takes_a_bag_with_no_memory) {
  const World world;
  const Bag<std::array<char, 4096>> bag(world);
  constexpr std::size_t count = std::size_t{16} << 10;
  const auto fill = [&bag] {
    for (std::size_t i = 0; i < count; ++i) bag.insert_local({});
  };
  fill();
  std::thread(fill).join();
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit limit{pages * static_cast<rlim_t>(getpagesize()) + (16 << 20), RLIM_INFINITY};
  scenario::require(setrlimit(RLIMIT_AS, &limit) == 0, "the limit is set");
  try {
    static_cast<void>(bag.take_local());
  } catch (const std::bad_alloc&) {
    std::printf("kept %zu\n", bag.size());
  }
  bag.clear();
  std::printf("then %zu\n", bag.size());
}

}  // namespace
