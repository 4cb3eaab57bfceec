// Collectives that move blocks of plain elements, some small and some of many segments.
#include <array>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

using Words = std::vector<std::uint32_t>;

/// What one member has for another in a trial. Any member can work it out.
Words block_for(unsigned trial, Pe from, Pe to) {
  std::mt19937 random(static_cast<unsigned>(std::size_t{10'000} * trial + 100 * from + to));
  constexpr std::array<std::size_t, 7> sizes{0, 3, 128, 5000, 32'736, 140'000, 300'000};
  Words block(sizes.at(random() % (trial % 2 == 0 ? sizes.size() : 4)));
  std::iota(block.begin(), block.end(), random());
  return block;
}

}  // namespace

TEST_SUITE_BEGIN("large_exchanges");

TEST_CASE("blocks of mixed sizes arrive whole, and a twin copies its input") {
  for (unsigned trial = 0; trial < 6; ++trial) {
    const Pe root = trial % pes();
    std::vector<Words> of_all;
    std::vector<Words> from_me;
    std::vector<Words> to_me;
    Words joined;
    for (Pe pe = 0; pe < pes(); ++pe) {
      of_all.push_back(block_for(trial, pe, 0));
      joined.insert(joined.end(), of_all.back().begin(), of_all.back().end());
      from_me.push_back(block_for(trial, me(), pe));
      to_me.push_back(block_for(trial, pe, me()));
    }
    const Words& own = of_all[me()];
    CHECK((world().all_gather(own) == of_all));
    CHECK((world().gather(own, root) == (me() == root ? of_all : std::vector<Words>())));
    CHECK((world().gatherv(own, root) == (me() == root ? joined : Words())));
    CHECK((world().broadcast(own, root) == of_all[root]));
    CHECK((world().all_gatherv(world().scatter(me() == root ? joined : Words(), root)) == joined));
    // A member may use either form.
    if (me() % 2 == 0) {
      auto exchanged = world().async_all_to_all(std::exchange(from_me, {}));
      auto gathered = world().async_all_gatherv(Words(own));
      CHECK((exchanged.get() == to_me && gathered.get() == joined));
    } else {
      CHECK((world().all_to_all(from_me) == to_me && world().all_gatherv(own) == joined));
    }
  }
}

TEST_CASE("strings and large structs move as blocks too") {
  const auto text = [](Pe pe) { return std::string(200'000 * pe, static_cast<char>('a' + pe)); };
  CHECK((world().all_gather(text(me())).back() == text(pes() - 1)));
  const auto page = std::make_unique<std::array<Pe, 50'000>>();
  page->fill(me());
  const auto pages = world().all_gather(*page);
  for (Pe pe = 0; pe < pes(); ++pe)
    CHECK((pages.at(pe).front() == pe && pages.at(pe).back() == pe));
}

TEST_SUITE_END();
