// The files that are kept in tests/released, one directory for each release that wrote them.
#include <complex>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using scenario::require;

/// NumPy has no type for it.
struct Reading {
  std::int32_t station;
  float level;

  bool operator==(const Reading&) const = default;
};

/// Calls `visit(name, values)` for each array.
template <class Visit>
void for_each_stored_array(Visit visit) {
  visit("bool", std::array{true, false, false, true, true});
  visit("int8", std::array<std::int8_t, 4>{-128, -1, 0, 127});
  visit("uint64", std::array<std::uint64_t, 4>{0, 1, std::uint64_t{1} << 32, ~std::uint64_t{0}});
  visit("float32", std::array{0.1F, -2.5F, 3e38F, 1e-45F});
  visit("complex128", std::array<std::complex<double>, 2>{{{1, -2}, {0.25, 1e300}}});
  visit("struct", std::array<Reading, 3>{{{1, 0.5F}, {-2, 8}, {3, -1}}});
  visit("empty", std::array<double, 0>{});
}

double stored_element(std::size_t row, std::size_t col) {
  return static_cast<double>(10 * row + col) / 3;
}

// Writes the files into DIRECTORY. Built against a release, it makes that release's directory.
SCENARIO(writes_stored_files) {
  const World world;
  const std::filesystem::path directory = arguments.at(0);
  for_each_stored_array([&]<class Values>(const std::string& name, const Values& values) {
    const auto own = std::span(values.data(), world.my_pe() == 0 ? values.size() : 0);
    ReadOnlyArray<typename Values::value_type>::from_local(world, own, Distribution::cyclic)
        .save_npy(directory / (name + ".npy"));
  });
  const Matrix<double> matrix(world, 5, 4, Partition::cols);
  matrix.fill(stored_element);
  matrix.save_npy(directory / "matrix.npy");
}

SCENARIO(loads_stored_files) {
  const World world;
  const std::filesystem::path directory = arguments.at(0);
  for_each_stored_array([&]<class Values>(const std::string& name, const Values& values) {
    using Loaded = ReadOnlyArray<typename Values::value_type>;
    const auto loaded = Loaded::load_npy(world, directory / (name + ".npy")).to_vector().get();
    require(std::equal(loaded.begin(), loaded.end(), values.begin(), values.end()), name);
  });
  const auto matrix = Matrix<double>::load_npy(world, directory / "matrix.npy");
  require(matrix.rows() == 5 && matrix.cols() == 4, "the matrix's shape");
  const std::vector<double> elements = matrix.get_block(0, 0, 5, 4).get();
  for (std::size_t i = 0; i < elements.size(); ++i)
    require(elements[i] == stored_element(i / 4, i % 4), "the matrix's elements");
}

}  // namespace
