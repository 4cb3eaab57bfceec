#include <lamellar/detail/layout.hpp>

#include "tests/harness/property.hpp"

using namespace lamellar;
using namespace lamellar::detail;

TEST_CASE("a Divisor agrees with division") {
  check_property([](std::uint64_t number, std::uint64_t divisor, std::uint8_t shift) {
    constexpr std::uint64_t largest = (std::uint64_t{1} << 63) - 1;
    divisor = std::max<std::uint64_t>(divisor >> (1 + shift % 63), 1);
    const std::uint64_t multiple = (number & largest) / divisor * divisor;
    for (const std::uint64_t each : {number, multiple, multiple - 1, largest}) {
      RC_ASSERT(Divisor(divisor).divide(each & largest) == (each & largest) / divisor);
    }
  });
}

TEST_CASE("a layout deals elements as its distribution says") {
  for (std::size_t members = 1; members <= 9; ++members) {
    for (std::size_t size = 0; size <= 60; ++size) {
      const Layout block(size, members, Distribution::block);
      const Layout cyclic(size, members, Distribution::cyclic);
      std::size_t index = 0;
      for (Pe owner = 0; owner < members; ++owner) {
        for (std::size_t offset = 0; offset < block.local_size(owner); ++offset, ++index) {
          REQUIRE((block.locate(index).owner == owner && block.locate(index).offset == offset));
          REQUIRE(block.index_of({owner, offset}) == index);
          REQUIRE(cyclic.locate(index).owner == index % members);
          REQUIRE(cyclic.index_of(cyclic.locate(index)) == index);
        }
      }
      REQUIRE(index == size);
    }
  }
}
