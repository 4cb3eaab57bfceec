#include "lib/containers/array/simd_partitioner.hpp"

#include <random>

#include <doctest/doctest.h>

using namespace lamellar;
using namespace lamellar::detail;

TEST_CASE_TEMPLATE("the partitioner agrees with the layout, up to the largest array that it takes",
                   Offset, std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t) {
  std::mt19937_64 random(sizeof(Offset));
  const std::uint64_t most =
      std::min<std::uint64_t>(std::numeric_limits<Offset>::max(), (std::uint64_t{1} << 31) - 1);
  for (int trial = 0; trial < 2000; ++trial) {
    const std::size_t size = trial % 4 == 0 ? most - random() % 9 : 1 + random() % most;
    const std::size_t members = 1 + random() % 8;
    const std::array distributions{Distribution::block, Distribution::cyclic,
                                   Distribution::block_cyclic(1 + (random() >> random() % 64))};
    const Layout layout(size, members, distributions.at(random() % distributions.size()));
    if (!SimdPartitioner::suits(layout)) continue;
    const std::size_t first = random() % 2 * (random() % size);
    std::vector<std::uint64_t> indices(1 + random() % SimdPartitioner::capacity);
    for (std::uint64_t& index : indices) index = random() % (size - first);
    indices.back() = size - first - 1;

    SimdPartitioner partitioner;
    partitioner.load(layout, indices, first);
    std::size_t right = 0;
    for (std::uint32_t owner = 0; owner < members; ++owner) {
      std::vector<Offset> offsets(SimdPartitioner::capacity);
      std::vector<std::uint32_t> origins(SimdPartitioner::capacity);
      origins.resize(partitioner.take(owner, offsets.data(), origins.data(), 7));
      for (std::size_t i = 0; i < origins.size(); ++i) {
        const Location location = layout.locate(first + indices.at(origins[i] - 7));
        if (location.owner == owner && location.offset == offsets[i] &&
            (i == 0 || origins[i - 1] < origins[i]))
          ++right;
      }
    }
    REQUIRE(right == indices.size());
  }
}

TEST_CASE("a bad index is found at any place in a list") {
  for (std::size_t length = 1; length < 40; ++length) {
    std::vector<std::uint64_t> indices(length, 9);
    CHECK_FALSE(any_reaches(indices, 10));
    for (std::uint64_t& index : indices) {
      for (const std::uint64_t bad : {std::uint64_t{10}, ~std::uint64_t{0}}) {
        index = bad;
        CHECK(any_reaches(indices, 10));
      }
      index = 0;
    }
  }
}
