#include "lib/bootstrap/grid.hpp"

#include <algorithm>
#include <map>
#include <random>

#include "lib/messaging/routes.hpp"
#include "tests/harness/property.hpp"

using namespace lamellar;
using namespace lamellar::detail;

TEST_CASE("hosts of about the root of P are the rows, and others are joined or cut") {
  const auto rows_of = [](std::size_t pes, std::size_t per_host) {
    const Grid grid(HostLayout::in_blocks(pes, per_host));
    return std::pair(grid.num_rows(), grid.row_of(0).size());
  };
  using Shape = std::pair<std::size_t, std::size_t>;
  CHECK(rows_of(10'000, 100) == Shape{100, 100});
  CHECK(rows_of(10'000, 1) == Shape{100, 100});
  CHECK(rows_of(10'240, 128) == Shape{80, 128});
  CHECK(rows_of(1024, 4) == Shape{32, 32});
  CHECK(rows_of(64, 64) == Shape{8, 8});
  CHECK(rows_of(7, 7) == Shape{3, 3});
  CHECK(rows_of(1, 1) == Shape{1, 1});
}

TEST_CASE("on any hosts, two hops join all PEs and each has a few times the root of P neighbours") {
  check_property([](std::uint32_t seed, const std::vector<std::uint8_t>& sizes) {
    std::mt19937 random(seed);
    std::vector<std::uint32_t> host_of{0};
    for (const std::uint8_t size : sizes)
      host_of.insert(host_of.end(), size >> random() % 8 >> 2, host_of.size());
    if (seed % 2 == 0) std::ranges::shuffle(host_of, random);
    std::map<std::uint32_t, std::uint32_t> firsts;
    for (std::uint32_t pe = 0; pe < host_of.size(); ++pe)
      host_of[pe] = firsts.try_emplace(host_of[pe], pe).first->second;

    const Grid grid{HostLayout(host_of)};
    const Pe from = random() % grid.num_pes();
    const Routes routes(grid, from);
    for (Pe to = 0; to < grid.num_pes(); ++to) {
      const Pe next = grid.next_hop(from, to);
      const Route route = routes.table()[to];
      RC_ASSERT(grid.row_of(from)[route.column] == next);
      RC_ASSERT(routes.destinations(route.column)[route.index] == to);
      RC_ASSERT(std::ranges::count(grid.served_by(next), to) == 1);
    }
    RC_ASSERT(grid.neighbours_of(from).size() <= 5 * ceil_sqrt(grid.num_pes()));
  });
}
