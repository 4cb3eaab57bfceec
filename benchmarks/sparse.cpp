// A sparse matrix's product and balance, and the bandwidth that bounds the product.
#include <numeric>

#include "benchmarks/measure.hpp"
#include "benchmarks/sparse_rows.hpp"

namespace bench {
namespace {

using Sparse = lamellar::SparseMatrix<double>;

Sparse matrix_of(const World& world, const SparseLoad& load) {
  std::vector<lamellar::SparseEntry<double>> entries;
  for (std::uint64_t i = world.my_pe(); i < sparse_order; i += world.num_pes()) {
    for (const auto& [column, value] : load.row(i)) entries.push_back({i, column, value});
  }
  return Sparse::from_local(world, sparse_order, sparse_order, entries);
}

Result multiply(const World& world, const SparseLoad& load) {
  const Sparse a = matrix_of(world, load);
  const auto x = a.make_column_vector();
  const auto y = a.make_vector();
  const std::uint64_t first = a.local().row_begin();
  for (std::uint64_t i = first; double& element : x.local_data()) element = x_at(i++);
  const Result result = rate(world, a.nonzeros() / world.num_pes() * load.products, [&] {
    for (int i = 0; i < load.products; ++i) a.multiply_into(x, y);
  });
  for (std::uint64_t i = first; const double element : y.local_data())
    require(element == product_with(load.row(i++)));
  return result;
}

/// The most entries on a PE over their mean, for R-MAT at scale 20 with the ids as they are drawn.
Result rmat_balance(const World& world) {
  constexpr unsigned scale = 20;
  std::mt19937_64 random(world.my_pe());
  std::discrete_distribution<std::uint64_t> quadrant{57, 19, 19, 5};
  std::vector<lamellar::SparseEntry<double>> entries((16U << scale) / world.num_pes(), {0, 0, 1});
  for (auto& entry : entries) {
    for (unsigned bit = 0; bit < scale; ++bit) {
      const std::uint64_t drawn = quadrant(random);
      entry = {entry.row << 1 | drawn >> 1, entry.col << 1 | (drawn & 1), 1};
    }
  }
  const Sparse a = Sparse::from_local(world, 1U << scale, 1U << scale, entries);
  const std::size_t most = world.all_reduce(a.local().nonzeros(), lamellar::op::max);
  return {static_cast<double>(most * world.num_pes()) / static_cast<double>(a.nonzeros()), "x"};
}

/// A sum of as many bytes as the random matrix has, on all workers.
Result read_bandwidth(const World& world) {
  constexpr std::size_t block = 1 << 16;
  const std::vector<std::uint64_t> words(384 * block, 1);
  const double time = seconds(world, [&] {
    world.parallel_for(0, words.size() / block, [&](std::size_t i) {
      require(std::reduce(&words[i * block], &words[i * block] + block) == block);
    });
  });
  return {static_cast<double>(words.size() * sizeof words[0]) / time / 1e9, "GB/s"};
}

}  // namespace

void add_sparse(Kernels& kernels) {
  kernels.insert({{"rmat_balance", rmat_balance}, {"read_bandwidth", read_bandwidth}});
  for (const SparseLoad& load : sparse_loads)
    kernels[load.name] = [&load](const World& world) { return multiply(world, load); };
}

}  // namespace bench
