// PETSc's MatMult, on MPIAIJ with equal bands. It prints "name value unit", as the kernels do.
#include <petscmat.h>

#include <vector>

#include "benchmarks/mpi_measure.hpp"
#include "benchmarks/sparse_rows.hpp"

namespace {

using namespace bench;

void check(PetscErrorCode error) { require(error == 0, "a call of PETSc's"); }

/// In millions of entries a second for each rank.
double rate_of(const SparseLoad& load) {
  constexpr auto order = static_cast<PetscInt>(sparse_order);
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
  for (PetscInt i = 0; i < rows; ++i) elements[i] = x_at(global(i));
  check(VecRestoreArray(x, &elements));

  const double time = seconds([&] {
    for (int i = 0; i < load.products; ++i) check(MatMult(a, x, y));
  });

  check(VecGetArray(y, &elements));
  for (PetscInt i = 0; i < rows; ++i)
    require(elements[i] == product_with(load.row(global(i))), load.name);
  check(VecRestoreArray(y, &elements));
  MatInfo info;
  check(MatGetInfo(a, MAT_GLOBAL_SUM, &info));
  check(VecDestroy(&x));
  check(VecDestroy(&y));
  check(MatDestroy(&a));
  return info.nz_used / ranks * load.products / time / 1e6;
}

}  // namespace

int main(int argc, char** argv) {
  start_on_two_ranks();
  check(PetscInitialize(&argc, &argv, nullptr, nullptr));
  for (const SparseLoad& load : sparse_loads) report(load.name, rate_of(load), "M/s");
  check(PetscFinalize());
  return MPI_Finalize();
}
