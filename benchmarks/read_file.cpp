// usage: read_file csv|mtx FILE
// Reads a table of an id and three reals, or a Matrix Market file. Prints the seconds that it took,
// and the most memory that a PE had: in MB for a table, and over its part for a matrix.
#include <cstdio>

#include "benchmarks/measure.hpp"

int main(int argc, char** argv) {
  using namespace bench;
  const World world;
  require(argc == 3);
  const bool is_table = std::string_view(argv[1]) == "csv";
  double part_megabytes = 1;
  world.barrier();
  const auto start = std::chrono::steady_clock::now();
  if (is_table) {
    std::array<std::uint64_t, 2> own{};
    world.for_each_row<std::uint64_t, double, double, double>(
        argv[2], [&](std::uint64_t id, double a, double b, double c) {
          require(std::isfinite(a + b + c));
          own = {own[0] + 1, own[1] + id};
        });
    const auto [rows, ids] = world.all_reduce(own, lamellar::op::sum);
    require(rows != 0 && ids == rows * (rows - 1) / 2);
  } else {
    const auto band = lamellar::SparseMatrix<double>::load_mtx(world, argv[2]).local().nonzeros();
    part_megabytes = static_cast<double>(band * (sizeof(double) + sizeof(std::uint32_t))) / 1e6;
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const double peak = world.all_reduce(megabytes("VmHWM:") / part_megabytes, lamellar::op::max);
  if (world.my_pe() == 0)
    std::printf("time %.4g s\npeak %.4g %s\n", time.count(), peak, is_table ? "MB" : "x");
}
