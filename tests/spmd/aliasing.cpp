// Operations whose inputs, or whose targets, are part of what they work on.
#include <numeric>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

constexpr std::size_t aliased_size = 60'000;

/// Has PE 0 call `operate(array, model)`, where element `i` of both is `i`, and compares them.
template <class Operate>
void check_against_a_copy(Operate operate) {
  for (const Distribution layout : {Distribution::block, Distribution::cyclic}) {
    const UnsafeArray<std::size_t> array(world(), aliased_size, layout);
    array.dist_iter().enumerate().for_each(
        [](std::size_t i, std::size_t& element) { element = i; });
    if (me() == 0) {
      std::vector<std::size_t> model = array.to_vector().get();
      const std::span own = array.local_data();
      operate(array, std::vector(own.begin(), own.end()), model);
      CHECK((array.to_vector().get() == model));
    }
    world().barrier();
  }
}

using Sizes = std::vector<std::size_t>;
using SizeArray = UnsafeArray<std::size_t>;

}  // namespace

TEST_SUITE_BEGIN("aliasing");

TEST_CASE("put and add_range read the array's own elements as they were") {
  check_against_a_copy([](const SizeArray& array, const Sizes& own, Sizes& model) {
    array.put(1, array.local_data().first(own.size() - 1)).get();
    std::copy(own.begin(), own.end() - 1, model.begin() + 1);
  });
  check_against_a_copy([](const SizeArray& array, const Sizes& own, Sizes& model) {
    array.add_range(1, array.local_data().first(own.size() - 1)).get();
    for (std::size_t i = 0; i + 1 < own.size(); ++i) model[i + 1] += own[i];
  });
}

TEST_CASE("a batch reads its indices as they were") {
  check_against_a_copy([](const SizeArray& array, const Sizes& own, Sizes& model) {
    array.local_iter().for_each([](std::size_t& element) { element = aliased_size - 1 - element; });
    for (const std::size_t index : own) model[index] = aliased_size - 1 - index;
    array.batch_store(array.local_data(), ~std::size_t{0}).get();
    for (const std::size_t index : own) model[aliased_size - 1 - index] = ~std::size_t{0};
  });
}

TEST_CASE("a load into the array's own elements gives them as they were") {
  check_against_a_copy([](const SizeArray& array, const Sizes& own, Sizes& model) {
    array.get_into(0, array.local_data().subspan(1)).get();
    for (std::size_t i = 1; i < own.size(); ++i) model[own[i]] = i - 1;
  });
  check_against_a_copy([](const SizeArray& array, const Sizes& own, Sizes& model) {
    array.batch_load_into(Sizes(own.rbegin(), own.rend()), array.local_data()).get();
    for (std::size_t i = 0; i < own.size(); ++i) model[own[i]] = own[own.size() - 1 - i];
  });
}

TEST_CASE("a load may overwrite its indices") {
  check_against_a_copy([](const SizeArray& array, const Sizes& /*own*/, Sizes& /*model*/) {
    Sizes memory(aliased_size);
    std::iota(memory.rbegin(), memory.rend(), std::size_t{0});
    const Sizes indices(memory.begin(), memory.end() - 9000);
    array
        .batch_load_into(std::span(memory).first(indices.size()),
                         std::span(memory).last(indices.size()))
        .get();
    CHECK(std::ranges::equal(std::span(memory).last(indices.size()), indices));
  });
}

TEST_CASE("a matrix's and a region's own elements may be a block's values") {
  const Matrix<double> matrix(world(), 2 * pes(), 4);
  const auto number = [](std::size_t row, std::size_t col) { return 4 * row + col; };
  matrix.fill(number);
  if (me() == 0) {
    matrix.put_block(0, 1, 2, 3, std::span(matrix.local().data(), 6)).get();
    CHECK(matrix.get_block(0, 0, 2, 4).get() == std::vector<double>{0, 0, 1, 2, 4, 3, 4, 5});
    matrix.get_block_into(0, 0, 2, 3, std::span(matrix.local().data() + 2, 6)).get();
    CHECK(matrix.get_block(0, 0, 2, 4).get() == std::vector<double>{0, 0, 0, 0, 1, 4, 3, 4});
  }
  const SharedMemoryRegion<int> region(world(), 4);
  std::iota(region.local().begin(), region.local().end(), 0);
  world().barrier();
  if (me() == 0) region.put_all(1, region.local().first(3)).get();
  world().barrier();
  CHECK(std::ranges::equal(region.local(), std::vector{0, 0, 1, 2}));
}

TEST_SUITE_END();
