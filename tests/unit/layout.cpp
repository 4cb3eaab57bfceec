#include <lamellar/detail/containers/layout.hpp>

#include "tests/harness/property.hpp"

using namespace lamellar;
using namespace lamellar::detail;

namespace {

template <class OwnerOf>
void check_layout(const Layout& layout, OwnerOf owner_of) {
  std::vector<std::size_t> held(layout.members());
  for (std::size_t index = 0; index < layout.size(); ++index) {
    for (Pe rank = 0; rank < held.size(); ++rank)
      REQUIRE(layout.offset_from(rank, index) == held[rank]);
    const Location location = layout.locate(index);
    REQUIRE((location.owner == owner_of(index) && location.offset == held[location.owner]++));
    REQUIRE(layout.index_of(location) == index);
  }
  for (Pe rank = 0; rank < held.size(); ++rank) REQUIRE(layout.local_size(rank) == held[rank]);
  REQUIRE(layout.largest_part() == std::ranges::max(held));
}

}  // namespace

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
      for (const std::size_t length :
           {std::size_t{1}, std::size_t{2}, std::size_t{7}, ~std::size_t{0}}) {
        check_layout({size, members, Distribution::block_cyclic(length)},
                     [=](std::size_t i) { return i / length % members; });
      }
      std::vector<Pe> owners;
      for (Pe rank = 0; rank < members; ++rank)
        owners.insert(owners.end(), size / members + (rank < size % members ? 1 : 0), rank);
      check_layout({size, members, Distribution::block}, [&](std::size_t i) { return owners[i]; });
    }
  }
  check_layout({5, 6, Distribution::irregular(0), {0, 2, 0, 0, 3, 0}},
               [](std::size_t i) { return i < 2 ? 1U : 4U; });
}
