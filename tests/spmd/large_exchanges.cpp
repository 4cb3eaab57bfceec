// Collectives that move blocks of plain elements, some small and some of many segments.
#include <array>
#include <atomic>
#include <memory>
#include <new>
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

std::size_t append(Words& all, const Words& more) {
  all.insert(all.end(), more.begin(), more.end());
  return more.size();
}

/// The values are made of one block for each member, and dealt by their places in it.
template <class T>
void check_exchange(const Team& team, unsigned trial, T (*make)(std::uint32_t)) {
  const auto owner_at = [&](std::size_t place) { return (place * place + trial) % team.num_pes(); };
  std::vector<T> given;
  std::vector<T> expected;
  for (Pe pe = 0; pe < team.num_pes(); ++pe) {
    for (std::size_t place = 0; const std::uint32_t word : block_for(trial, pe, 0)) {
      if (pe == team.my_pe()) given.push_back(make(word));
      if (owner_at(place++) == team.my_pe()) expected.push_back(make(word));
    }
  }
  std::size_t asked = 0;
  CHECK((team.exchange(given, [&](const T& /*value*/) { return owner_at(asked++); }) == expected));
}

/// Stands for an element that there is no memory for.
struct Scarce {
  static inline std::atomic<bool> is_refused{false};

  Scarce() {
    if (is_refused) throw std::bad_alloc();
  }

  int value = 7;
};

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

TEST_CASE("all_to_allv and exchange give the values by source and in order") {
  on_teams([](const Team& team) {
    for (unsigned trial = 0; trial < 4; ++trial) {
      Words given;
      Words expected;
      std::vector<int> counts;
      std::vector<std::size_t> expected_counts;
      for (Pe pe = 0; pe < team.num_pes(); ++pe) {
        counts.push_back(static_cast<int>(append(given, block_for(trial, team.my_pe(), pe))));
        expected_counts.push_back(append(expected, block_for(trial, pe, team.my_pe())));
      }
      const auto [values, received] = team.my_pe() % 2 == 0
                                          ? team.all_to_allv(given, counts)
                                          : team.async_all_to_allv(Words(given), counts).get();
      CHECK((values == expected && received == expected_counts));
      check_exchange<std::uint32_t>(team, trial, [](std::uint32_t word) { return word; });
    }
    check_exchange<std::string>(team, 1, [](std::uint32_t word) { return std::to_string(word); });
    check_exchange<std::pair<char, double>>(
        team, 3, [](std::uint32_t word) { return std::pair(static_cast<char>(word), word / 2.0); });
  });
}

TEST_CASE("bad counts or a bad owner on one member fail the exchange on all") {
  const bool is_bad = me() == pes() - 1;
  const Words words(pes());
  const auto counts = [&](std::size_t size, int each) {
    return is_bad ? std::vector(size, each) : std::vector(pes(), 1);
  };
  CHECK_FAILS(Error, is_bad ? "one count for each" : "",
              world().all_to_allv(words, counts(pes() + 1, 0)));
  CHECK_FAILS(Error, is_bad ? "add up to" : "", world().all_to_allv(words, counts(pes(), 2)));
  CHECK_FAILS(Error, is_bad ? "-1" : "", world().all_to_allv(words, counts(pes(), -1)));
  CHECK_FAILS(Error, is_bad ? "there is no PE -1" : "",
              world().exchange(words, [&](std::uint32_t) { return is_bad ? -1 : 0; }));
  CHECK(world().all_to_allv(words, std::vector(pes(), 1)).values == words);
}

TEST_CASE("a result that one member has no memory for fails the collective on all") {
  const std::vector<Scarce> given(150'000 * pes());
  const std::vector<std::size_t> counts(pes(), 150'000);
  const Pe last = pes() - 1;
  Scarce::is_refused = me() == last;
  CHECK_THROWS_WITH(static_cast<void>(world().broadcast(given, 0)), doctest::Contains("bad_alloc"));
  CHECK_THROWS_WITH(static_cast<void>(world().scatter(given, 0)), doctest::Contains("bad_alloc"));
  CHECK_THROWS_WITH(static_cast<void>(world().gatherv(given, last)),
                    doctest::Contains("bad_alloc"));
  CHECK_THROWS_WITH(static_cast<void>(world().all_gatherv(given)), doctest::Contains("bad_alloc"));
  CHECK_THROWS_WITH(static_cast<void>(world().all_to_allv(given, counts)),
                    doctest::Contains("bad_alloc"));
  Scarce::is_refused = false;
  CHECK(world().all_to_allv(given, counts).values.size() == given.size());
}

TEST_SUITE_END();
