// PETSc's MatMult, on MPIAIJ with equal bands. It prints "name value unit", as the kernels do.
#include <petscmat.h>

#include <array>
#include <cstdio>

#include "benchmarks/sparse_rows.hpp"

namespace {

void check(PetscErrorCode error) {
  if (error != 0) MPI_Abort(PETSC_COMM_WORLD, 1);
}

/// In millions of entries a second for each rank.
double rate_of(const bench::SparseLoad& load, int rank, int ranks) {
  constexpr auto order = static_cast<PetscInt>(bench::sparse_order);
  const PetscInt rows = order / ranks;
  const auto global = [&](PetscInt row) { return static_cast<std::uint64_t>(rank) * rows + row; };
  std::vector<PetscInt> offsets{0};
  std::vector<PetscInt> columns;
  std::vector<double> values;
  for (PetscInt i = 0; i < rows; ++i) {
    for (const auto& [column, value] : load.row(global(i))) {
      columns.push_back(static_cast<PetscInt>(column));
      values.push_back(value);
    }
    offsets.push_back(static_cast<PetscInt>(columns.size()));
  }
  Mat a = nullptr;
  Vec x = nullptr;
  Vec y = nullptr;
  double* elements = nullptr;
  check(MatCreateMPIAIJWithArrays(PETSC_COMM_WORLD, rows, rows, order, order, offsets.data(),
                                  columns.data(), values.data(), &a));
  check(MatCreateVecs(a, &x, &y));
  check(VecGetArray(x, &elements));
  for (PetscInt i = 0; i < rows; ++i) elements[i] = bench::x_at(global(i));
  check(VecRestoreArray(x, &elements));

  std::array<double, 6> times{};  // the first is a warm-up
  for (double& time : times) {
    MPI_Barrier(PETSC_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int i = 0; i < load.products; ++i) check(MatMult(a, x, y));
    MPI_Barrier(PETSC_COMM_WORLD);
    time = MPI_Wtime() - start;
  }
  std::sort(times.begin() + 1, times.end());

  check(VecGetArray(y, &elements));
  for (PetscInt i = 0; i < rows; ++i)
    check(elements[i] == bench::product_with(load.row(global(i))) ? 0 : 1);
  check(VecRestoreArray(y, &elements));
  MatInfo info;
  check(MatGetInfo(a, MAT_GLOBAL_SUM, &info));
  check(VecDestroy(&x));
  check(VecDestroy(&y));
  check(MatDestroy(&a));
  return info.nz_used / ranks * load.products / times[times.size() / 2] / 1e6;
}

}  // namespace

int main(int argc, char** argv) {
  check(PetscInitialize(&argc, &argv, nullptr, nullptr));
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(PETSC_COMM_WORLD, &rank);
  MPI_Comm_size(PETSC_COMM_WORLD, &ranks);
  for (const bench::SparseLoad& load : bench::sparse_loads) {
    const double rate = rate_of(load, rank, ranks);
    if (rank == 0) std::printf("%s %.4g M/s\n", load.name, rate);
  }
  return PetscFinalize();
}
