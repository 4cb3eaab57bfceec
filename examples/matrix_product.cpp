// C = A B, block by block. Each PE multiplies its band of A's columns by the same rows of B, which
// it fetches a block at a time, and adds the products into C.
//
//     lamellar-run -n 4 build/examples/matrix_product
#include <algorithm>
#include <iostream>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

using Matrix = lamellar::Matrix<double>;

// Small whole numbers, so that the order of the additions makes no difference.
double a_at(std::size_t i, std::size_t k) { return static_cast<double>((3 * i + k) % 7) - 3; }
double b_at(std::size_t k, std::size_t j) { return static_cast<double>((k * j + 1) % 5) - 2; }

Matrix multiply(const lamellar::World& world, const Matrix& a, const Matrix& b) {
  constexpr std::size_t block = 64;
  Matrix c(world, a.rows(), b.cols(), lamellar::Partition::rows);
  const auto own = a.local();
  world.parallel_for(0, (b.cols() + block - 1) / block, [&](std::size_t number) {
    const std::size_t first = number * block;
    const std::size_t width = std::min(block, b.cols() - first);
    const std::vector<double> right = b.get_block(own.col_begin(), first, own.cols(), width).get();
    std::vector<double> product(own.rows() * width);
    for (std::size_t i = 0; i < own.rows(); ++i) {
      for (std::size_t k = 0; k < own.cols(); ++k) {
        for (std::size_t j = 0; j < width; ++j)
          product[i * width + j] += own(i, k) * right[k * width + j];
      }
    }
    c.add_block(0, first, own.rows(), width, product).get();
  });
  world.barrier();
  return c;
}

}  // namespace

int main() {
  const lamellar::World world;
  const Matrix a(world, 300, 250, lamellar::Partition::cols);
  const Matrix b(world, 250, 200, lamellar::Partition::cols);
  a.fill(a_at);
  b.fill(b_at);
  const Matrix c = multiply(world, a, b);

  const auto own = c.local();
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < own.rows(); ++i) {
    for (std::size_t j = 0; j < own.cols(); ++j) {
      double serial = 0;
      for (std::size_t k = 0; k < a.cols(); ++k)
        serial += a_at(own.row_begin() + i, k) * b_at(k, j);
      wrong += own(i, j) != serial ? 1 : 0;
    }
  }
  wrong = world.all_reduce(wrong, lamellar::op::sum);
  if (world.my_pe() == 0)
    std::cout << "matrix_product: " << wrong << " elements differ from the serial product\n";
  return wrong == 0 ? 0 : 1;
}
