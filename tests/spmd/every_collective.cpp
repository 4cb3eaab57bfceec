// Each collective against its serial result.
#include <random>
#include <string>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

/// x -> a * x + b. Composing these is associative and does not commute.
struct Affine {
  std::uint32_t a = 1;
  std::uint32_t b = 0;

  bool operator==(const Affine&) const = default;
};
using Affines = std::vector<Affine>;

constexpr auto compose = [](Affine f, Affine g) { return Affine{g.a * f.a, g.a * f.b + g.b}; };

/// Differs for each PE, at each position and in each trial.
Affines data_of(Pe pe, std::size_t size, std::uint64_t trial) {
  Affines data(size);
  std::uint64_t state = (trial << 8) + pe + 1;
  for (Affine& each : data) {
    state = state * 6364136223846793005 + 1442695040888963407;
    each = {static_cast<std::uint32_t>(state >> 32) | 1, static_cast<std::uint32_t>(state >> 16)};
  }
  return data;
}

/// `first`, followed by the data of the PEs before `end`.
Affines composed(Affines first, Pe end, std::uint64_t trial) {
  for (Pe pe = 0; pe < end; ++pe)
    std::ranges::transform(first, data_of(pe, first.size(), trial), first.begin(), compose);
  return first;
}

Affines chunk_of(const Affines& all) {
  const auto edge = [&](Pe pe) {
    return all.begin() +
           static_cast<std::ptrdiff_t>(all.size() / pes() * pe + std::min(all.size() % pes(), pe));
  };
  return {edge(me()), edge(me() + 1)};
}

/// Calls `check(size, trial)` with sizes on both sides of where an algorithm changes (16 KiB, a
/// segment, more than a window of them), and with some drawn from a seed.
template <class Check>
void for_each_size(Check check) {
  std::vector<std::size_t> sizes{0,    1,    pes() - 1, pes() + 1, 2046,
                                 2047, 2048, 16368,     16369,     70'001};
  std::mt19937 random(static_cast<unsigned>(pes()));
  for (const unsigned bound : {50U, 5000U}) sizes.push_back(random() % bound);
  std::uint64_t trial = 0;
  for (const std::size_t size : sizes) {
    CAPTURE(size);
    check(size, ++trial);
  }
}

/// An uneven length of at most `size`, which is sometimes 0.
std::size_t length_of(Pe pe, std::size_t size, std::uint64_t trial) {
  return size * ((pe + trial) % 4) / 3;
}

}  // namespace

TEST_SUITE_BEGIN("every_collective");

TEST_CASE("reductions combine in rank order") {
  for_each_size([](std::size_t size, std::uint64_t trial) {
    const Affines own = data_of(me(), size, trial);
    const Affines all = composed(Affines(size), pes(), trial);
    CHECK((world().all_reduce(own, compose) == all));
    Affines in_place = own;
    world().all_reduce_in_place(in_place, compose);
    CHECK((in_place == all));
    CHECK((world().reduce_scatter(own, compose) == chunk_of(all)));
    for (Pe root = 0; root < pes(); ++root) {
      CHECK((world().reduce(own, compose, root) ==
             (me() == root ? std::optional(all) : std::nullopt)));
    }
  });
}

TEST_CASE("scans give the prefix") {
  for_each_size([](std::size_t size, std::uint64_t trial) {
    const Affines own = data_of(me(), size, trial);
    const Affines init = data_of(99, size, trial);
    CHECK((world().inclusive_scan(own, compose) == composed(Affines(size), me() + 1, trial)));
    CHECK((world().exclusive_scan(own, compose, init) == composed(init, me(), trial)));
  });
  CHECK(world().exclusive_scan(std::size_t{2}, op::sum, 5) == 5 + 2 * me());
}

TEST_CASE("broadcasts and scatters spread the root's data") {
  for_each_size([](std::size_t size, std::uint64_t trial) {
    for (Pe root = 0; root < pes(); ++root) {
      const Affines roots = data_of(root, size, trial);
      const Affines own = data_of(me(), me() == root ? size : 3, trial);
      CHECK((world().broadcast(own, root) == roots));
      CHECK((world().scatter(own, root) == chunk_of(roots)));
      Affines in_place = data_of(me(), size, trial);
      world().broadcast_in_place(std::span(in_place), root);
      CHECK((in_place == roots));
    }
  });
}

TEST_CASE("gathers keep rank order, whatever the lengths") {
  for_each_size([](std::size_t size, std::uint64_t trial) {
    std::vector<Affines> each;
    Affines joined;
    for (Pe pe = 0; pe < pes(); ++pe) {
      const Affines& part =
          each.emplace_back(data_of(pe, length_of(pe, size / 4 + size % 4, trial), trial));
      joined.insert(joined.end(), part.begin(), part.end());
    }
    CHECK((world().all_gather(each[me()]) == each));
    CHECK((world().all_gatherv(each[me()]) == joined));
    for (Pe root = 0; root < pes(); ++root) {
      CHECK((world().gather(each[me()], root) == (me() == root ? each : std::vector<Affines>())));
      CHECK((world().gatherv(each[me()], root) == (me() == root ? joined : Affines())));
    }
  });
}

TEST_CASE("all_to_all routes small and large entries side by side") {
  // From 63 elements an entry goes straight to its receiver.
  for (const std::size_t size : {0, 3, 62, 63, 100, 20'000}) {
    const auto entry = [=](Pe from, Pe to) {
      return data_of(from, length_of(from + 2 * to, size, size), to);
    };
    std::vector<Affines> given;
    std::vector<Affines> expected;
    for (Pe pe = 0; pe < pes(); ++pe) {
      given.push_back(entry(me(), pe));
      expected.push_back(entry(pe, me()));
    }
    CHECK((world().all_to_all(given) == expected));
  }
}

TEST_CASE("elements need not be flat, and values may hold handles") {
  std::string ranks;
  std::string up_to_own;
  for (Pe pe = 0; pe < pes(); ++pe) {
    ranks += std::to_string(pe);
    if (pe == me()) up_to_own = ranks;
  }
  for (const std::size_t size : {3, 5000}) {
    std::vector words(size, std::to_string(me()));
    CHECK(world().inclusive_scan(words, op::sum).back() == up_to_own);
    world().all_reduce_in_place(words, op::sum);
    CHECK((words == std::vector(size, ranks)));

    const auto darc = make_darc<Pe>(world(), me());
    const auto [text, handle] =
        world().broadcast(std::pair(std::string(10 * size, 'x'), me() == 0 ? darc : Darc<Pe>()), 0);
    CHECK((text.size() == 10 * size && *handle == me()));
    CHECK(*world().all_gather(darc).back() == me());
  }
  CHECK(world().all_gather(me() == 0).front());
  CHECK(world().reduce_scatter(std::vector(pes(), 2.0 * static_cast<double>(me())), op::mean) ==
        std::vector{static_cast<double>(pes() - 1)});
}

TEST_CASE("a large broadcast of values that must be decoded arrives whole") {
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < 3000; ++i) lines.emplace_back(1000, static_cast<char>('a' + i % 26));
  CHECK((world().broadcast(me() == 0 ? lines : std::vector<std::string>(), 0) == lines));
}

TEST_CASE("a sub-team's object goes from one of its members to another, past those that are not") {
  const Pe last = pes() - 1;
  const bool is_end = me() == 0 || me() == last;
  const auto darc = make_darc<Pe>(world().split(is_end ? 0 : 1), me());
  std::vector<Darc<Pe>> entries(pes());
  if (me() == 0) entries[last] = darc;
  const Darc<Pe> exchanged = world().all_to_all(entries).front();
  const Darc<Pe> scattered = world().scatter(entries, 0).front();
  const std::vector gathered = world().gather(is_end ? darc : Darc<Pe>(), 0);
  if (me() == last) CHECK((*exchanged == last && *scattered == last));
  if (me() == 0) CHECK(*gathered.back() == 0);
}

TEST_CASE("the twins can all be open at once") {
  const Affines own = data_of(me(), 40'000, 1);
  Affines in_place = own;
  if (me() == 0) sleep_for(std::chrono::milliseconds(2));
  auto reduced = world().async_all_reduce_in_place(in_place, compose);
  auto sent = world().async_broadcast(own, pes() - 1);
  auto scanned = world().async_inclusive_scan(own, compose);
  auto ranks = world().async_all_gather(me());
  CHECK(ranks.get().back() == pes() - 1);
  CHECK((sent.get() == data_of(pes() - 1, own.size(), 1)));
  CHECK((scanned.get() == composed(Affines(own.size()), me() + 1, 1)));
  reduced.get();
  CHECK((in_place == composed(Affines(own.size()), pes(), 1)));
}

TEST_CASE("any two different collectives are named to every member") {
  if (pes() == 1) return;
  const Team& team = world();
  std::vector<int> large(10'000);
  const std::vector<std::pair<std::string, std::function<void()>>> calls{
      {"barrier", [&] { team.barrier(); }},
      {"all_reduce", [&] { void(team.all_reduce(1, op::sum)); }},
      {"all_reduce_in_place", [&] { team.all_reduce_in_place(large, op::sum); }},
      {"inclusive_scan", [&] { void(team.inclusive_scan(1, op::sum)); }},
      {"broadcast", [&] { void(team.broadcast(1, 0)); }},
      {"gather", [&] { void(team.gather(1, 0)); }},
      {"all_gather", [&] { void(team.all_gather(1)); }},
      {"all_to_all", [&] { void(team.all_to_all(std::vector<int>(pes()))); }},
      {"split", [&] { void(team.split(0)); }}};
  Pe odd = 0;
  for (const auto& usual : calls) {
    for (const auto& other : calls) {
      if (&usual == &other) continue;
      odd = (odd + 1) % pes();
      const std::string text = thrown_by<CollectiveMismatch>((me() == odd ? other : usual).second);
      for (const auto* call : {&usual, &other})
        check_holds(text, "called " + call->first, __FILE__, __LINE__);
    }
  }
}

TEST_CASE("a mismatch gives each member its own file and line") {
  if (pes() == 1) return;
  const auto at = [](int line) { return "every_collective.cpp:" + std::to_string(line); };
  const auto sum = [] { static_cast<void>(world().all_reduce(1, op::sum)); };
  const auto barrier = [] { world().barrier(); };
  const auto later = [] { static_cast<void>(world().async_broadcast(1, me()).get()); };
  const int first = __LINE__ - 3;
  CHECK_FAILS(CollectiveMismatch, at(me() == 0 ? first : first + 1), me() == 0 ? sum() : barrier());
  CHECK_FAILS(CollectiveMismatch, at(first + 2), later());
}

TEST_CASE("different roots, lengths and types are named to every member") {
  CHECK_FAILS(Error, "no PE " + std::to_string(pes()) + " to be the root",
              world().broadcast(1, pes()));
  CHECK_FAILS(Error, "one entry for each", world().all_to_all(std::vector<int>(pes() + 1)));
  CHECK_FAILS(Error, "as many elements", world().exclusive_scan(std::vector{1}, op::sum, {}));
  for (Pe odd = 0; odd < pes() && pes() > 1; ++odd) {
    const Pe root = me() == odd ? 1 : 0;
    std::vector<int> uneven(me() == odd ? 10 : 10'000);
    CHECK_FAILS(CollectiveMismatch, "broadcast with root", world().broadcast(1, me()));
    CHECK_FAILS(CollectiveMismatch, "gather with root", world().gather(1, root));
    CHECK_FAILS(CollectiveMismatch, "scatter with root", world().scatter(uneven, root * 100));
    CHECK_FAILS(CollectiveMismatch, "reduce with root", world().reduce(1, op::sum, root));
    CHECK_FAILS(CollectiveMismatch, "size of", world().broadcast_in_place(uneven, 0));
    CHECK_FAILS(CollectiveMismatch, "size of", world().reduce_scatter(uneven, op::sum));
    CHECK_FAILS(CollectiveMismatch, "size of", world().all_to_all(std::vector<int>(pes() + root)));
    CHECK_FAILS(CollectiveMismatch, "different types",
                me() == odd ? void(world().all_gather(1.0F)) : void(world().all_gather(1)));
  }
}

TEST_SUITE_END();
