// Solves A x = b for a symmetric positive definite matrix, and writes x with one number on each
// line. Unless b is given, as a NumPy file of float64, it is all ones.
//
//     lamellar-run -n 4 build/examples/conjugate_gradient A.mtx OUTPUT [B.npy]
#include <cmath>
#include <cstdint>
#include <iostream>
#include <numeric>
#include <span>
#include <sstream>
#include <string>

#include <lamellar/lamellar.hpp>

namespace {

using Matrix = lamellar::SparseMatrix<double>;
using Vector = lamellar::UnsafeArray<double>;

double dot(const Vector& a, const Vector& b) {
  const std::span own = a.local_data();
  return a.team().all_reduce(
      std::inner_product(own.begin(), own.end(), b.local_data().begin(), 0.0), lamellar::op::sum);
}

/// y = keep y + scale x
void update(const Vector& y, double keep, double scale, const Vector& x) {
  const std::span to = y.local_data();
  const std::span from = x.local_data();
  for (std::size_t i = 0; i < to.size(); ++i) to[i] = keep * to[i] + scale * from[i];
}

/// Gives the number of steps. `residual` begins as b.
std::uint64_t solve(const Matrix& a, const Vector& residual, const Vector& x) {
  const Vector direction = a.make_vector();
  const Vector product = a.make_vector();
  double norm = dot(residual, residual);
  const double goal = 1e-20 * norm;
  std::uint64_t steps = 0;
  for (double last_norm = norm; norm > goal || std::isnan(norm); ++steps) {
    if (steps > 10 * a.rows())
      throw lamellar::Error("it does not converge; is the matrix symmetric?");
    update(direction, norm / last_norm, 1, residual);
    a.multiply_into(direction, product);
    const double curvature = dot(direction, product);
    if (!(curvature > 0)) throw lamellar::Error("the matrix is not positive definite");
    update(x, 1, norm / curvature, direction);
    update(residual, 1, -norm / curvature, product);
    last_norm = std::exchange(norm, dot(residual, residual));
  }
  return steps;
}

}  // namespace

int main(int argc, char** argv) {
  const lamellar::World world;
  try {
    if (argc != 3 && argc != 4) {
      throw lamellar::Error(
          "give a Matrix Market file, a file to write, and at most a NumPy file for b");
    }
    const Matrix a = Matrix::load_mtx(world, argv[1]);
    if (a.rows() != a.cols()) throw lamellar::Error("the matrix is not square");
    const Vector b = a.make_vector();
    b.fill(1);
    if (argc == 4) {
      const Vector given = Vector::load_npy(world, argv[3]);
      if (given.size() != a.rows()) throw lamellar::Error("b needs one element for each row");
      given.get_into(a.local().row_begin(), b.local_data()).get();
    }
    const Vector x = a.make_vector();
    const std::uint64_t steps = solve(a, b, x);

    std::ostringstream text;
    text.precision(17);
    for (const double element : x.local_data()) text << element << '\n';
    world.write_text(argv[2], text.view());
    if (world.my_pe() == 0) std::cout << "converged in " << steps << " steps\n";
  } catch (const lamellar::Error& error) {
    // Every PE has the same error, so one reports it.
    if (world.my_pe() == 0) std::cerr << "conjugate_gradient: " << error.what() << '\n';
    return 1;
  }
}
