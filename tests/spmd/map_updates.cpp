// A HashMap's combining updates, its memory and its parallel calls, against std::map. All members
// draw the same numbers.
#include <atomic>
#include <chrono>
#include <cmath>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

using Totals = HashMap<std::uint64_t, std::uint64_t>;
using TotalsModel = std::map<std::uint64_t, std::uint64_t>;

template <class K, class V>
void check_entries(const HashMap<K, V>& map, const std::map<K, V>& model) {
  bool agree = true;
  map.for_each([&](const K& key, const V& value) { agree &= model.at(key) == value; });
  CHECK(agree);
  CHECK(map.size() == model.size());
}

/// A value whose first move, once it has been set, lasts until another thread moves one too.
struct SlowToMove {
  SlowToMove() = default;
  SlowToMove(const SlowToMove&) = default;
  SlowToMove(SlowToMove&& other) noexcept : is_set(other.is_set) {
    if (!is_set || have_met) return;
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    if (has_moved.exchange(true)) have_met = !has_given_up;
    while (!have_met && !has_given_up) {
      std::this_thread::yield();
      if (std::chrono::steady_clock::now() > end) has_given_up = true;
    }
  }
  SlowToMove& operator=(const SlowToMove&) = default;
  SlowToMove& operator=(SlowToMove&&) = default;
  ~SlowToMove() = default;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(is_set);
  }

  bool is_set = false;
  static inline std::atomic<bool> has_moved{false};
  static inline std::atomic<bool> have_met{false};
  static inline std::atomic<bool> has_given_up{false};
};

/// The first sum on each PE calls a function, from wherever it is made.
struct Meddler {
  std::size_t count = 0;
};

std::atomic<const std::function<void()>*> meddling{nullptr};

Meddler operator+(Meddler one, Meddler other) {
  if (const auto* const meddle = meddling.exchange(nullptr)) (*meddle)();
  return {one.count + other.count};
}

struct Histogram {
  template <class Archive>
  void serialize(Archive& archive) {
    archive(bins);
  }

  std::vector<std::size_t> bins;
};

/// A few keys are common, and most are rare.
template <class Op>
void check_updates(const Team& team, Op op, std::size_t count) {
  const Totals map(team);
  TotalsModel model;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> own;
  std::mt19937_64 random(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint64_t key = random() % (std::uint64_t{1} << random() % 16);
    const std::uint64_t value = random() | 1;
    const auto [entry, is_new] = model.emplace(key, value);
    if (!is_new) entry->second = op(entry->second, value);
    if (random() % team.num_pes() == team.my_pe()) own.emplace_back(key, value);
  }
  world().parallel_for(std::size_t{0}, own.size(), [&](std::size_t i) {
    map.post(op, own[i].first, own[i].second);
    if (i % 5000 == 4999) yield();
  });
  check_entries(map, model);
}

}  // namespace

TEST_SUITE_BEGIN("map_updates");

TEST_CASE("posted operations agree with std::map") {
  on_teams([](const Team& team) {
    check_updates(team, op::add, 60'000);
    check_updates(team, op::add, 0);
    check_updates(team, op::min, 10'000);
    check_updates(team, op::bit_and, 100);
    check_updates(team, op::mul, 3000);
  });
}

TEST_CASE("wait_all covers updates, and they leave with no call at all") {
  const HashMap<std::string, double> map(world());
  const std::string key = std::to_string(me());
  for (const int count : {1, 5000}) {
    for (int i = 0; i < count; ++i) map.post(op::add, key, 0.5);
    world().wait_all();
    CHECK(map.find(key).get() == count / 2.0);
    map.erase(key).get();
  }
  for (int i = 0; i < 5000; ++i) map.post(op::add, key, 1);
  while (map.find(key).get() != 5000) yield();
}

TEST_CASE("updates come from visitors and a user's thread, and outlive their handle") {
  const Totals map(world());
  std::thread user([&] {
    for (int i = 0; i < 100; ++i) map.post(op::add, 1, 1);
  });
  const auto pass_on = [](std::uint64_t& /*value*/, const Totals& own) { own.post(op::add, 2, 1); };
  for (int i = 0; i < 2000; ++i) map.post_visit(0, pass_on, map);
  user.join();
  check_entries(map, {{0, 0}, {1, 100 * pes()}, {2, 2000 * pes()}});
  const Totals dropped(world());
  for (int i = 0; i < 2000; ++i) dropped.post(op::add, i, 1);
}

TEST_CASE("an operator may post to the map whose updates it combines, and update an array") {
  const HashMap<int, Meddler> map(world());
  const AtomicArray<int> array(world(), pes());
  const auto own = static_cast<int>(10 + me());
  const std::function<void()> meddle = [&] {
    map.post(op::add, 2, Meddler{1});
    array.add(me(), 1).detach();
  };
  meddling = &meddle;
  for (int i = 0; i < 100'000; ++i) map.post(op::add, own, Meddler{1});
  world().quiesce();
  CHECK(map.find(own).get().value_or(Meddler{}).count == 100'000);
  CHECK(map.find(2).get().value_or(Meddler{}).count == pes());
  CHECK(array.load(me()).get() == 1);
}

TEST_CASE("entries survive reserve, erasing and shrink_to_fit") {
  on_teams([](const Team& team) {
    const HashMap<std::string, double> map(team);
    std::map<std::string, double> model;
    for (int round = 0; round < 3; ++round) {
      for (int i = 0; i < 2000; ++i) {
        const std::string key = std::string(20, 'k') + std::to_string(1500 * round + i);
        model[key] += i;
        if (i % team.num_pes() == team.my_pe()) map.post(op::add, key, i);
      }
      map.reserve(round == 1 ? 20'000 : 0);
      const auto goes = [round](double value) { return std::fmod(value, 5 + 20 * round) != 0; };
      CHECK(map.erase_if([&](const std::string&, double value) { return goes(value); }) ==
            std::erase_if(model, [&](const auto& entry) { return goes(entry.second); }));
      if (round != 0) map.shrink_to_fit();
      check_entries(map, model);
    }
    CHECK_FAILS(OutOfMemory, "no room", map.reserve(std::size_t{1} << 60));
    check_entries(map, model);
  });
}

TEST_CASE("a worker that would wait for a growing table grows another meanwhile") {
  const Team alone = world().split(static_cast<std::int64_t>(me()));
  if (world().config().threads == 1 || world().config().handler_thread == "main") return;
  const HashMap<std::uint64_t, SlowToMove> map(alone);
  constexpr auto set = [](SlowToMove& value) { value.is_set = true; };
  // With so many, the others are sure to be nearly full when the first table is.
  constexpr std::uint64_t reserved = 200'000;
  map.reserve(reserved);
  for (std::uint64_t key = 0; key < reserved; ++key) map.post_visit(key, set);
  alone.wait_all();
  std::atomic<bool> is_over{false};
  std::thread reader([&] {
    while (!SlowToMove::has_moved) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    for (std::uint64_t key = 0; !is_over; ++key) map.visit(key % reserved, set).get();
  });
  std::uint64_t size = reserved;
  for (; !SlowToMove::has_moved; ++size) map.visit(size, set).get();
  is_over = true;
  reader.join();
  CHECK(SlowToMove::have_met);
  std::uint64_t found = 0;
  map.for_each([&](std::uint64_t, const SlowToMove& value) { found += value.is_set ? 1 : 0; });
  CHECK(found == size);
}

TEST_CASE("parallel_for_each meets each entry once while the map grows, and may not wait") {
  const Totals map(world());
  TotalsModel model;
  constexpr std::uint64_t size = 5000;
  for (std::uint64_t key = 0; key < size; ++key) {
    if (key % pes() == me()) map.post(op::add, key, key);
    model[key] = key + 1;
    model[size + key] = model[2 * size + key] = 7;
  }
  map.parallel_for_each([&](std::uint64_t key, std::uint64_t& value) {
    ++value;
    map.post(op::add, size + key, 7);
    map.insert_or_assign(2 * size + key, 7).detach();
  });
  check_entries(map, model);
  CHECK_FAILS(Error, "",
              map.parallel_for_each([&](std::uint64_t, std::uint64_t&) { map.find(0).get(); }));
  check_entries(map, model);
}

TEST_CASE("top_k gives all the first entries, with ties by key") {
  on_teams([](const Team& team) {
    using Entry = std::pair<std::uint64_t, std::uint64_t>;
    const Totals map(team);
    CHECK(map.top_k(3).empty());
    std::vector<Entry> model;
    for (std::uint64_t key = 0; key < 200; ++key) {
      model.emplace_back(key, key * key % 17);
      map.post(op::max, key, model.back().second);
    }
    const auto first = [&](std::size_t k, auto rank) {
      std::ranges::sort(model, {}, [&](Entry each) { return Entry(rank(each), each.first); });
      return std::vector(model.begin(), model.begin() + std::min(static_cast<int>(k), 200));
    };
    for (const std::size_t k : {0, 1, 30, 1000})
      CHECK((map.top_k(k) == first(k, [](Entry each) { return ~each.second; })));
    CHECK((map.top_k(30, std::less()) == first(30, [](Entry each) { return each.second; })));
    const auto by_digit = [](const Entry& one, const Entry& other) {
      return one.first % 10 < other.first % 10;
    };
    CHECK((map.top_k(30, by_digit) == first(30, [](Entry each) { return each.first % 10; })));
  });
}

TEST_CASE("only values that own little memory are combined") {
  CHECK(detail::is_short(std::pair(1, 2.0)));
  for (const std::size_t size : {3, 1000}) {
    const std::string text(size, 'a');
    CHECK(detail::is_short(text) == (size == 3));
    CHECK(detail::is_short(std::pair(text, 1)) == (size == 3));
    CHECK(detail::is_short(std::vector{text}) == (size == 3));
    CHECK(detail::is_short(Histogram{std::vector<std::size_t>(size)}) == (size == 3));
  }
}

TEST_SUITE_END();
