// Is built for a CPU with fused multiply-add. Prints how many rows of three sparse products differ
// from a sum of terms that are each rounded, whichever loop the number of PEs gives a row to.
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

template <class Real>
std::size_t wrong_rows(const lamellar::World& world, std::uint64_t size, std::uint64_t stride) {
  std::mt19937_64 random(size);
  std::uniform_real_distribution<Real> any(-1, 1);
  std::vector<Real> elements(size);
  for (Real& element : elements) element = any(random);
  std::vector<lamellar::SparseEntry<Real>> entries;
  std::vector<Real> expected(size);
  for (std::uint64_t row = 0; row < size; ++row) {
    for (std::uint64_t col = row * stride % (size / 4); col < size; col += size / 4) {
      const Real value = any(random);
      const volatile Real term = value * elements[col];
      expected[row] += term;
      if (row % world.num_pes() == world.my_pe()) entries.push_back({row, col, value});
    }
  }
  const auto a = lamellar::SparseMatrix<Real>::from_local(world, size, size, entries);
  const auto x = a.make_column_vector();
  const auto y = a.make_vector();
  for (std::size_t i = 0; Real & element : x.local_data()) element = elements[x.global_index(i++)];
  a.multiply_into(x, y);
  std::size_t wrong = 0;
  for (std::size_t row = 0; const Real element : y.to_vector().get())
    wrong += element != expected[row++] ? 1 : 0;
  return wrong;
}

template <class Real>
std::size_t wrong_rows(const lamellar::World& world) {
  const std::size_t along_diagonals = wrong_rows<Real>(world, 1004, 1);
  const std::size_t by_rows = wrong_rows<Real>(world, 1004, 7);
  return along_diagonals + by_rows + wrong_rows<Real>(world, 200'000, 7919);  // in tiles
}

}  // namespace

int main() {
  const lamellar::World world;
  const std::size_t floats = wrong_rows<float>(world);
  const std::size_t doubles = wrong_rows<double>(world);
  if (world.my_pe() == 0) std::cout << floats << ' ' << doubles << '\n';
}
