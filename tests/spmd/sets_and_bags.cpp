// HashSet, Bag and DisjointSet against serial models. All members draw the same numbers.
#include <algorithm>
#include <atomic>
#include <map>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

using Links = std::vector<std::pair<std::uint32_t, std::uint32_t>>;

/// None, random ones, a path, a star, or paths of three with each edge twice.
Links draw_links(unsigned shape) {
  constexpr std::uint32_t size = 1500;
  std::mt19937 random(shape);
  Links links;
  for (std::uint32_t i = 0; shape != 0 && i < size; ++i) {
    const auto any = [&] { return static_cast<std::uint32_t>(random() % (2UL * size)); };
    const std::array ends{std::array{any(), any()}, std::array{i, i + 1}, std::array{i, size / 2},
                          std::array{i, i - i % 3}};
    links.emplace_back(ends.at(shape - 1)[0], ends.at(shape - 1)[1]);
    if (shape == 4) links.emplace_back(links.back().second, links.back().first);
  }
  return links;
}

template <class K>
void check_components(const Team& team, unsigned shape, K (*key_of)(std::uint32_t)) {
  const Links links = draw_links(shape);
  const DisjointSet<K> sets(team);
  std::map<K, K> parents;
  const auto least_of = [&](K key) {
    parents.emplace(key, key);
    while (parents[key] != key) key = parents[key] = parents[parents[key]];
    return key;
  };
  // In two halves, as a call on the whole must leave it fit for more.
  for (std::size_t half = 0; half < 2; ++half) {
    world().parallel_for(std::size_t{0}, links.size() / 2, [&](std::size_t i) {
      const auto [a, b] = links[2 * i + half];
      if (i % team.num_pes() == team.my_pe()) sets.post_union(key_of(a), key_of(b));
    });
    for (std::size_t i = half; i < links.size(); i += 2) {
      const auto [least, other] =
          std::minmax({least_of(key_of(links[i].first)), least_of(key_of(links[i].second))});
      parents[other] = least;
    }
    if (shape != 0) sets.post_insert(least_of(key_of(1'000'000)));
    CHECK(sets.size() == parents.size());
    CHECK(std::cmp_equal(sets.count(), std::ranges::count_if(parents, [](auto each) {
                           return each.first == each.second;
                         })));
    std::size_t right = 0;
    sets.for_each([&](const K& key, const K& least) { right += least == least_of(key) ? 1 : 0; });
    CHECK(team.all_reduce(right, op::sum) == parents.size());
  }
  sets.clear();
  for (const auto& [a, b] : links) sets.post_union(key_of(a), key_of(b));
  CHECK(sets.size() + (shape != 0 ? 1 : 0) == parents.size());
}

template <class T>
std::vector<T> contents_of(const Bag<T>& bag) {
  std::vector<T> own;
  bag.for_each([&](const T& value) { own.push_back(value); });
  std::vector<T> all = bag.team().all_gatherv(own);
  std::ranges::sort(all);
  return all;
}

template <class T>
void check_rebalance(const Team& team, T (*make)(std::size_t)) {
  std::mt19937 random(pes());
  const Bag<T> bag(team);
  std::vector<T> model;
  for (const std::size_t count : {0, 1, 2, 3000}) {
    const Pe crowded = random() % team.num_pes();
    for (std::size_t i = 0; i < count; ++i) {
      model.push_back(make(random()));
      const Pe pe = i % 4 == 0 ? random() % team.num_pes() : crowded;
      if (i % team.num_pes() == team.my_pe()) bag.post_insert(pe, model.back());
    }
    std::ranges::sort(model);
    CHECK(bag.size() == model.size());
    bag.rebalance();
    const auto [least, most] = std::ranges::minmax(team.all_gather(bag.local_size()));
    CHECK(most - least <= 1);
    CHECK((contents_of(bag) == model));
    if (team.my_pe() + 1 == team.num_pes() && bag.local_size() == least) bag.insert_local(make(0));
    const std::size_t even = bag.local_size();
    model = contents_of(bag);
    bag.rebalance();
    CHECK(bag.local_size() == even);
    team.barrier();
  }
  bag.clear();
  CHECK(bag.size() == 0);
}

}  // namespace

TEST_SUITE_BEGIN("sets_and_bags");

TEST_CASE("a set agrees with std::set, and tells exactly one member that a key is new") {
  on_teams([](const Team& team) {
    const HashSet<std::string> set(team);
    std::set<std::string> model;
    std::vector<std::string> asked;
    std::vector<Future<bool>> are_new;
    std::mt19937 random(1);
    for (int i = 0; i < 3000; ++i) {
      asked.push_back(std::to_string(random() % 4000));
      if (i < 1000) are_new.push_back(set.insert(*model.insert(asked.back()).first));
    }
    CHECK(std::cmp_equal(
        team.all_reduce(std::ranges::count(when_all(std::move(are_new)).get(), true), op::sum),
        model.size()));
    set.post_insert(*model.insert("posted").first);
    set.reserve(5000);
    const auto is_short = [](const std::string& key) { return key.size() < 4; };
    CHECK(set.erase_if(is_short) == std::erase_if(model, is_short));
    CHECK(std::ranges::equal(set.batch_contains(asked).get(), asked, {}, {},
                             [&](const std::string& key) { return model.contains(key); }));
    CHECK((set.contains("posted").get() && !set.contains("other").get()));
    team.barrier();
    CHECK(team.all_reduce(set.erase("posted").get() ? 1 : 0, op::sum) == 1);
    std::atomic<std::size_t> met = 0;
    set.for_each([&](const std::string& key) { met += model.count(key); });
    set.parallel_for_each([&](const std::string& key) { met += model.count(key); });
    CHECK(team.all_reduce(met.load(), op::sum) == 2 * (model.size() - 1));
    set.clear();
    CHECK(set.size() == 0);
  });
}

TEST_CASE("rebalance evens a bag out, and loses nothing") {
  on_teams([](const Team& team) {
    check_rebalance<std::size_t>(team, [](std::size_t number) { return number; });
    check_rebalance<std::string>(team, [](std::size_t number) { return std::to_string(number); });
  });
}

TEST_CASE("a loop may change a bag's truth values") {
  const Bag<bool> bag(world());
  for (const bool value : {true, false, false}) bag.insert_local(value);
  bag.for_each([](bool& value) { value = !value; });
  CHECK(std::ranges::count(bag.take_local(), true) == 2);
}

TEST_CASE("a bag takes values from workers, visitors and threads while it is emptied") {
  using Numbers = Bag<std::size_t>;
  const Numbers bag(world());
  const HashMap<int, int> map(world());
  std::size_t sum = 0;
  std::thread user([&] {
    for (int i = 0; i < 1000; ++i) bag.insert_local(1);
  });
  Future<void> loop = world().spawn([&] {
    world().parallel_for(0, 2000, [&](int i) {
      bag.insert_local(10);
      map.post_visit(i, [](int&, const Numbers& own) { own.insert_local(100); }, bag);
    });
  });
  for (int i = 0; i < 20; ++i, yield()) {
    for (const std::size_t value : bag.take_local()) sum += value;
  }
  loop.get();
  user.join();
  // What a loop adds is not part of it.
  bag.for_each([&](std::size_t& value) { bag.insert_local(std::exchange(value, 0)); });
  for (const std::size_t value : bag.take_local()) sum += value;
  CHECK(world().all_reduce(sum, op::sum) == 221'000 * pes());
  CHECK_FAILS(Error, "no PE", bag.post_insert(pes(), 1));
}

TEST_CASE("a disjoint set agrees with a serial one on graphs of every shape") {
  on_teams([](const Team& team) {
    for (unsigned shape = 0; shape < 5; ++shape)
      check_components<std::uint32_t>(team, shape, [](std::uint32_t id) { return id; });
    check_components<std::string>(team, 1, [](std::uint32_t id) { return std::to_string(id); });
  });
}

TEST_CASE("a disjoint set takes truth values") {
  const DisjointSet<bool> sets(world());
  sets.post_union(true, false);
  int code = 0;
  sets.for_each([&](bool key, bool least) { code += (key ? 10 : 1) + (least ? 100 : 0); });
  CHECK(world().all_reduce(code, op::sum) == 11);
}

TEST_CASE("a disjoint set keeps interleaved sets apart while its memory of unions grows") {
  const Team alone = world().split(static_cast<int>(me()));
  if (me() != 0) return;
  constexpr std::uint32_t keys = 600'000;
  constexpr std::uint32_t components = 7;
  const DisjointSet<std::uint32_t> sets(alone);
  std::mt19937 random(1);
  for (std::uint32_t key = components; key < keys; ++key) {
    const auto earlier = static_cast<std::uint32_t>(random() % (key / components));
    sets.post_union(key, earlier * components + key % components);
  }
  std::size_t right = 0;
  sets.for_each(
      [&](std::uint32_t key, std::uint32_t least) { right += least == key % components ? 1 : 0; });
  CHECK(right == keys);
}

TEST_CASE("a disjoint set hashes only the keys that it is given") {
  struct FirstLetter {
    std::uint64_t operator()(const std::string& key) const {
      return static_cast<unsigned char>(key.at(0));
    }
  };
  const DisjointSet<std::string, FirstLetter> sets(world());
  sets.post_union("apple", "avocado");
  sets.post_union("banana", "cherry");
  CHECK(sets.count() == 2);
}

TEST_CASE("a path costs a disjoint set a few messages for each edge") {
  constexpr std::uint32_t edges = 20'000;
  const DisjointSet<std::uint32_t> sets(world());
  const std::uint64_t before = world().stats().messages_sent;
  for (std::uint32_t i = me(); i < edges; i += pes()) sets.post_union(i, i + 1);
  CHECK(sets.count() == 1);
  CHECK(world().all_reduce(world().stats().messages_sent - before, op::sum) < 20 * edges);
}

TEST_CASE("the hub of a star makes no hot PE in a disjoint set, whatever its rank") {
  constexpr std::uint32_t edges = 4000;
  for (std::uint32_t hub = 0; hub < 6; ++hub) {
    const DisjointSet<std::uint32_t> sets(world());
    world().quiesce();
    const std::uint64_t before = world().stats().messages_received;
    world().barrier();
    for (std::uint32_t i = 0; i < edges; ++i) sets.post_union(hub, 10 + i * pes() + me());
    CHECK(sets.count() == 1);
    const std::uint64_t received = world().stats().messages_received - before;
    CHECK(received < world().all_reduce(received, op::sum) / pes() + edges / 2);
  }
}

TEST_SUITE_END();
