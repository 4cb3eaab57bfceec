// Parts that are large enough to have many locks, wherever a PE has several workers.
#include <algorithm>
#include <atomic>
#include <map>
#include <numeric>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

using Counters = AtomicArray<std::uint64_t>;
using Numbers = std::vector<std::uint64_t>;

std::size_t striped_size() { return 40'000 * pes(); }

/// Half of them are crowded round the edge between two stripes.
Numbers draw_indices(std::uint64_t seed, std::size_t count) {
  std::mt19937_64 random(seed);
  Numbers indices(count);
  for (std::uint64_t& index : indices)
    index = random() % 2 == 0 ? random() % striped_size() : 508 + random() % 8;
  return indices;
}

/// Adds 1 at each index, in one of all the ways that there are.
void count_each(const Counters& array, const Numbers& indices, std::size_t way) {
  const auto add_there = [](const Counters& there, std::size_t offset) {
    there.local_data()[static_cast<std::ptrdiff_t>(offset)].add(1);
  };
  if (way == 0) return array.batch_add(indices, 1).detach();
  if (way == 1) return array.batch_add(indices, Numbers(indices.size(), 1)).detach();
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const std::size_t index = indices[i];
    if (way == 2) array.post(op::add, index, 1);
    if (way == 3) array.post_visit(index, [](std::uint64_t& count) { ++count; });
    if (way == 4) world().post(index / 40'000, add_there, array, index % 40'000);
    if (way == 5 && i % 5 == 0) array.batch_add(std::span(indices).subspan(i, 5), 1).detach();
    if (way == 6) array.add(index, 1).detach();
  }
}

/// A few are too long to be written inline.
std::string word_for(std::uint64_t number) {
  return std::string(number % 97 == 0 ? 400 : number % 23, 'w') + std::to_string(number);
}

template <class Key>
Key key_for(std::uint64_t number) {
  if constexpr (std::same_as<Key, std::uint64_t>) {
    return number;
  } else if constexpr (std::same_as<Key, std::string>) {
    return word_for(number);
  } else {
    return {static_cast<char>(number), word_for(number)};
  }
}

}  // namespace

TEST_SUITE_BEGIN("stripes");

TEST_CASE("no update is lost when all workers use a large part in every way") {
  constexpr std::size_t turns = 14;
  constexpr std::size_t each = 2000;
  const Counters array(world(), striped_size());
  array.fill(5);
  world().parallel_for(
      std::size_t{0}, turns,
      [&](std::size_t turn) {
        count_each(array, draw_indices(me() * turns + turn, each), turn % 7);
        array.add_range(3, Numbers(1500, 1)).detach();
        CHECK(array.sub_array(0, 2000).min().get() >= 5);
      },
      Schedule::dynamic);
  world().quiesce();

  Numbers model(striped_size(), 5);
  for (std::size_t seed = 0; seed < pes() * turns; ++seed) {
    for (const std::uint64_t index : draw_indices(seed, each)) ++model[index];
  }
  for (std::size_t i = 3; i < 1503; ++i) model[i] += pes() * turns;
  CHECK((array.to_vector().get() == model));
  CHECK(array.sum().get() == std::accumulate(model.begin(), model.end(), std::uint64_t{0}));
}

TEST_CASE("operands and results keep their places in a batch that all workers share") {
  const Counters array(world(), striped_size(), Distribution::cyclic);
  for (const std::size_t count : {7U, 200U, 140'000U}) {
    array.fill(0);
    const Numbers indices = draw_indices(me(), count);
    Numbers steps = indices;
    for (std::uint64_t& step : steps) ++step;
    // Each index has a step of its own, and so each of its multiples is fetched exactly once.
    const Numbers before = array.batch_fetch_add(indices, steps).get();
    world().barrier();
    std::uint64_t fetched = 0;
    for (std::size_t i = 0; i < count; ++i)
      fetched += before[i] % steps[i] == 0 ? before[i] / steps[i] : ~std::uint64_t{0} / 2;
    const Numbers after = array.to_vector().get();
    std::uint64_t expected = 0;
    std::uint64_t hits = 0;
    for (std::size_t index = 0; index < after.size(); ++index) {
      const std::uint64_t times = after[index] / (index + 1);
      expected += times * (times - 1) / 2;
      hits += times;
    }
    CHECK(hits == count * pes());
    CHECK(world().all_reduce(fetched, op::sum) == expected);
    CHECK(std::ranges::equal(array.batch_load(indices).get(), indices, {}, {},
                             [&](std::uint64_t index) { return after[index]; }));
  }
}

TEST_CASE("another thread's large batch ends while main stays out of the runtime") {
  std::size_t size = striped_size();
  Numbers indices = draw_indices(me(), 300'000);
  SUBCASE("every index is sent") {}
  SUBCASE("repeats are combined") {
    size = 16'000;
    indices.resize(32 * size * world().config().threads);
    for (std::size_t i = 0; i < indices.size(); ++i) indices[i] = i % size;
  }
  const Counters array(world(), size);
  constexpr std::size_t rounds = 4;
  for (std::size_t round = 0; round < rounds; ++round) {
    const std::uint64_t spawned = world().stats().tasks_spawned;
    std::atomic<bool> is_done{false};
    std::thread caller([&] {
      array.batch_add(indices, 1).get();
      is_done = true;
    });
    // These turns offer main the helpers of the range check, and then those of the bucketing.
    const std::uint64_t all =
        spawned + 2 * (std::min<std::size_t>(world().config().threads, 4) - 1);
    while (!is_done && world().stats().tasks_spawned < all) yield();
    yield();
    caller.join();
  }
  world().barrier();
  CHECK(array.sum().get() == rounds * indices.size() * pes());
}

TEST_CASE("an element's proxy outlives conversions") {
  Counters array(world(), striped_size());
  const auto last = array.local_data().back();
  const Counters again = std::move(array).into_local_lock().into_atomic();
  last.add(3);
  CHECK(again.local_data().back().load() == 3);
}

TEST_CASE("posts that alternate between two arrays, or two maps, reach their own") {
  const std::array arrays{Counters(world(), striped_size()), Counters(world(), striped_size())};
  using Map = HashMap<std::uint64_t, std::uint64_t>;
  const std::array maps{Map(world()), Map(world())};
  const Numbers indices = draw_indices(me(), 6000);
  const auto which = [](std::size_t i) { return i < 1000 ? i % 2 : i / 500 % 2; };
  for (std::size_t i = 0; i < indices.size(); ++i)
    arrays.at(which(i)).post(op::add, indices[i], 1 + which(i));
  for (std::size_t i = 0; i < indices.size(); ++i) {
    maps.at(which(i)).post_visit(
        indices[i], [](std::uint64_t& sum, std::uint64_t more) { sum += more; }, 1 + which(i));
  }
  world().quiesce();
  for (std::size_t i = 0; i < 2; ++i) {
    const Numbers sums = arrays.at(i).to_vector().get();
    std::uint64_t total = 0;
    maps.at(i).for_each(
        [&](std::uint64_t key, std::uint64_t sum) { total += sums[key] == sum ? sum : 0; });
    CHECK(world().all_reduce(total, op::sum) == 3000 * (1 + i) * pes());
  }
}

TEST_CASE_TEMPLATE("visits whose sizes differ reach their own map and key", Key, std::uint64_t,
                   std::string, std::pair<char, std::string>) {
  using Map = HashMap<Key, std::uint64_t>;
  const std::array maps{Map(world()), Map(world())};
  for (const Map& map : maps) map.reserve(striped_size());  // so that it is worth prefetching
  const auto which = [](std::size_t i) { return i < 500 ? i % 2 : i / 1500 % 2; };
  const auto terms_for = [](std::size_t i) { return Numbers(i % 4, i); };
  std::array<std::map<Key, std::uint64_t>, 2> models;
  for (Pe pe = 0; pe < pes(); ++pe) {
    const Numbers indices = draw_indices(pe, 4000);
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const Key key = key_for<Key>(indices[i]);
      if (maps[0].owner(key) == me()) models.at(which(i))[key] += i % 4 * i;
      if (pe != me()) continue;
      maps.at(which(i)).post_visit(
          key,
          [](std::uint64_t& sum, const Numbers& terms) {
            sum = std::accumulate(terms.begin(), terms.end(), sum);
          },
          terms_for(i));
    }
  }
  for (std::size_t i = 0; i < 2; ++i) {
    std::map<Key, std::uint64_t> own;
    maps.at(i).for_each([&](const Key& key, std::uint64_t sum) { own[key] = sum; });
    CHECK((own == models.at(i)));
  }
}

TEST_CASE("each of many requests for one element gets its own answer") {
  const std::array arrays{Counters(world(), striped_size()), Counters(world(), striped_size())};
  const auto value_at = [](std::size_t array, std::size_t index) { return 2 * index + array; };
  for (std::size_t array = 0; array < 2; ++array) {
    Numbers values(striped_size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = value_at(array, i);
    if (me() == 0) arrays.at(array).add_range(0, values).get();
  }
  world().barrier();
  const Numbers indices = draw_indices(me(), 5000);
  const auto which = [](std::size_t i) { return i < 500 ? i % 2 : i / 2000 % 2; };
  std::vector<Future<std::uint64_t>> answers;
  Numbers expected;
  for (std::size_t i = 0; i < indices.size(); ++i) {
    answers.push_back(arrays.at(which(i)).fetch_max(indices[i], 0));
    expected.push_back(value_at(which(i), indices[i]));
  }
  CHECK((when_all(std::move(answers)).get() == expected));
}

TEST_CASE("each of many finds in two large maps gets its own answer") {
  using Map = HashMap<std::uint64_t, std::uint64_t>;
  const std::array maps{Map(world()), Map(world())};
  for (const Map& map : maps) map.reserve(striped_size());
  const Numbers keys = draw_indices(me(), 3000);
  for (const std::uint64_t key : keys) maps.at(key % 2).post(op::max, key, key + 1);
  world().quiesce();
  std::vector<Future<std::optional<std::uint64_t>>> answers;
  std::vector<std::optional<std::uint64_t>> expected;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    answers.push_back(maps.at(i % 2).find(keys[i]));
    expected.push_back(keys[i] % 2 == i % 2 ? std::optional(keys[i] + 1) : std::nullopt);
  }
  CHECK((when_all(std::move(answers)).get() == expected));
}
