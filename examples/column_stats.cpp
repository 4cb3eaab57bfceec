// Prints each column's mean, sample standard deviation, minimum and maximum, for a NumPy file that
// holds a matrix of float32 or float64.
//
//     lamellar-run -n 4 build/examples/column_stats FILE.npy
#include <cstdio>
#include <iostream>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

using lamellar::Aggregate;

template <class T>
void print_stats(const lamellar::World& world, const char* path, lamellar::Partition partition) {
  const auto matrix = lamellar::Matrix<T>::load_npy(world, path, partition);
  if (matrix.rows() == 0) throw lamellar::Error(std::string(path) + " has no rows");
  std::vector<std::vector<double>> stats;
  for (const Aggregate kind :
       {Aggregate::mean, Aggregate::stddev, Aggregate::min, Aggregate::max}) {
    const lamellar::ReadOnlyArray<double> columns = matrix.col_aggregate(kind);
    if (world.my_pe() == 0) stats.push_back(columns.to_vector().get());
  }
  if (world.my_pe() != 0) return;
  std::printf("%6s %19s %19s %19s %19s\n", "column", "mean", "stddev", "min", "max");
  for (std::size_t j = 0; j < matrix.cols(); ++j) {
    std::printf("%6zu %19.12g %19.12g %19.12g %19.12g\n", j, stats[0][j], stats[1][j], stats[2][j],
                stats[3][j]);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const lamellar::World world;
  try {
    if (argc != 2) throw lamellar::Error("give one argument, a .npy file");
    const lamellar::NpyInfo file = lamellar::read_npy_info(world, argv[1]);
    // The longer side is the one to divide.
    const bool wide = file.shape.size() == 2 && file.shape[1] > file.shape[0];
    (file.dtype == "float32"
         ? print_stats<float>
         : print_stats<double>)(world, argv[1],
                                wide ? lamellar::Partition::cols : lamellar::Partition::rows);
  } catch (const lamellar::Error& error) {
    // Every PE has the same error, so one reports it.
    if (world.my_pe() == 0) std::cerr << "column_stats: " << error.what() << '\n';
    return 1;
  }
}
