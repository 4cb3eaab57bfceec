// MPI and lamellar in one process. MPI has taken the launcher, so the PEs meet in a store whose
// address MPI passes round.
//
//     mpirun -n 4 build/examples/with_mpi
#include <mpi.h>

#include <array>
#include <iostream>
#include <optional>

#include <lamellar/lamellar.hpp>

namespace {

lamellar::Kvs share_store(int rank) {
  std::optional<lamellar::Kvs> created;
  std::array<char, 256> address{};
  if (rank == 0)
    created.emplace(lamellar::Kvs::create()).address().copy(address.data(), address.size() - 1);
  MPI_Bcast(address.data(), address.size(), MPI_CHAR, 0, MPI_COMM_WORLD);
  return created ? *created : lamellar::Kvs::attach(address.data());
}

bool both_agree(int rank, int size) {
  const lamellar::World world(lamellar::Config::from_env(), share_store(rank), rank, size);

  // Irregular updates through lamellar, which serves them even while a rank waits in MPI.
  const lamellar::AtomicArray<int> counts(world, world.num_pes());
  counts.batch_add({(rank + 1) % size}, rank + 1).get();
  MPI_Barrier(MPI_COMM_WORLD);

  const int own = counts.local_data()[0].load();
  int total = 0;
  MPI_Allreduce(&own, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) std::cout << "with_mpi: " << size << " ranks added " << total << '\n';
  return total == size * (size + 1) / 2 && total == counts.sum().get();
}

}  // namespace

int main(int argc, char** argv) {
  int granted = 0;
  int rank = 0;
  int size = 0;
  // The runtime has threads, but only this one calls MPI.
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const bool right = both_agree(rank, size);
  MPI_Finalize();
  return right ? 0 : 1;
}
