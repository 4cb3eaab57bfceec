// So many posts to one container that their thread logs them. All members draw the same numbers.
#include <algorithm>
#include <atomic>
#include <cfenv>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tests/harness/arrays.hpp"

using namespace lamellar;

namespace {

/// Two whole logs, and a part of one.
constexpr std::size_t flood = 10'000;

using Cells = AtomicArray<std::int64_t>;

struct Posted {
  std::size_t index;
  std::int64_t value;
};

/// The values are all the same in the first half.
std::vector<Posted> draw_posts(std::size_t size) {
  std::mt19937_64 random(size);
  std::vector<Posted> posts(flood);
  for (std::size_t i = 0; i < flood; ++i)
    posts[i] = {random() % size, i < flood / 2 ? 3 : static_cast<std::int64_t>(random() % 99)};
  return posts;
}

template <class Array>
void check_flood(const Team& team, std::size_t size, Distribution distribution) {
  using T = typename Array::value_type;
  const Array whole(team, size, distribution);
  const Array part = whole.sub_array(2, size);
  const std::vector<Posted> posts = draw_posts(part.size());
  std::vector<T> model(size);
  for (const auto [index, value] : posts)
    model[2 + index] += static_cast<T>(4 * value * static_cast<std::int64_t>(team.num_pes()));
  world().parallel_for(0, 2, [&](int /*half*/) {
    for (const auto [index, value] : posts) {
      part.post(op::add, index, static_cast<T>(value));
      part.post_visit(
          index, [](T& sum, std::uint8_t one, T by) { sum += static_cast<T>(one * by); }, 1,
          static_cast<T>(value));
    }
  });
  team.quiesce();
  CHECK(whole.to_vector().get() == model);
}

/// Whether the budget has room for the longest log of an array.
bool logs_array_posts() { return world().config().buffer_budget >= world().config().threads << 21; }

template <class Flood>
std::uint64_t messages_for(Flood send) {
  world().quiesce();
  const std::uint64_t before = world().stats().messages_sent;
  send();
  world().wait_all();
  const std::uint64_t count = world().stats().messages_sent - before;
  world().quiesce();
  return count;
}

std::atomic<std::size_t> flood_visits{0};

}  // namespace

TEST_SUITE_BEGIN("floods");

TEST_CASE("floods of posts and visits agree with a vector") {
  on_teams([](const Team& team) {
    for (const Distribution distribution : distributions_of(50, team))
      check_flood<Cells>(team, 50, distribution);
    check_flood<AtomicArray<std::uint8_t>>(team, 300, Distribution::cyclic);
  });
  // Its parts have stripes.
  check_flood<Cells>(world(), 40'000 * pes(), Distribution::block);
}

TEST_CASE("more containers are flooded at once than a thread has logs, and by several operations") {
  std::vector<Cells> arrays;
  std::vector<HashMap<int, int>> maps;
  for (int i = 0; i < 5; ++i) {
    arrays.emplace_back(world(), 2);
    maps.emplace_back(world());
  }
  constexpr int rounds = 1000;
  for (int round = 1; round <= rounds; ++round) {
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      arrays[i].post(op::sub, 0, 1);
      arrays[i].post(op::max, 1, round);
      if (round < rounds / 2) continue;
      maps[i].post(op::add, 0, 1);
      maps[i].post(op::max, 1, round);
    }
  }
  world().quiesce();
  const int all = static_cast<int>(pes());
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    CHECK(arrays[i].to_vector().get() ==
          std::vector<std::int64_t>{std::int64_t{-rounds} * all, rounds});
    CHECK((maps[i].find(0).get() == (rounds / 2 + 1) * all && maps[i].find(1).get() == rounds));
  }
}

TEST_CASE("floods come from handlers, visitors and a user's thread, and outlive their handle") {
  const Cells array(world(), 3 * pes(), Distribution::cyclic);
  static constexpr auto pour = [](const Cells& cells, std::size_t first) {
    for (std::size_t i = 0; i < flood; ++i) cells.post(op::add, first + i % pes(), 1);
  };
  std::thread user(pour, array, 0);
  world().post(next_pe(), [](const Cells& cells) { pour(cells, pes()); }, array);
  array.post_visit(me(), [](std::int64_t&, const Cells& cells) { pour(cells, 2 * pes()); }, array);
  user.join();
  world().quiesce();
  for (std::size_t first = 0; first < array.size(); first += pes())
    CHECK(array.sub_array(first, first + pes()).sum().get() == flood * pes());
  pour(Cells(world(), pes()), 0);
}

TEST_CASE("a flood waits for a guard that is in its way") {
  const LocalLockArray<int> array(world(), pes());
  const bool holds = me() == 0 && pes() > 1;
  {
    std::optional<decltype(array.write_local_data())> guard;
    if (holds) guard.emplace(array.write_local_data());
    world().barrier();
    for (int i = 0; i < 2000 && me() == pes() - 1; ++i) array.post(op::add, 0, i);
    world().barrier();
    if (holds) CHECK((*guard)[0] == 0);
  }
  world().quiesce();
  CHECK(array.load(0).get() == 1999 * 2000 / 2);
}

TEST_CASE("repeated visits of a small map are each made, and know their sender") {
  on_teams([](const Team& team) {
    const HashMap<std::int8_t, std::size_t> numbers(team);
    const HashMap<std::string, std::size_t> words(team);
    const auto word = [](std::size_t index) { return std::string(index * index / 20, 'w'); };
    std::map<std::string, std::size_t> word_model;
    std::map<std::int8_t, std::size_t> number_model;
    for (const auto [index, value] : draw_posts(90)) {
      const auto number = static_cast<std::int8_t>(index - 40);
      numbers.post_visit(number,
                         [](Context& from, std::size_t& sum) { sum += from.source_pe() + 1; });
      number_model[number] += team.num_pes() * (team.num_pes() + 1) / 2;
    }
    for (const auto [index, value] : draw_posts(90)) {
      words.post_visit(word(index), [](std::size_t& count) { return ++count; });
      word_model[word(index)] += team.num_pes();
    }
    numbers.for_each([&](std::int8_t key, std::size_t sum) { CHECK(sum == number_model.at(key)); });
    words.for_each([&](const auto& key, std::size_t count) { CHECK(count == word_model.at(key)); });
    CHECK((numbers.size() == number_model.size() && words.size() == word_model.size()));
  });
}

TEST_CASE("a flood takes fewer messages than it has posts") {
  const Cells array(world(), 1000);
  const HashMap<int, int> map(world());
  const std::uint64_t to_map = messages_for([&] {
    for (std::size_t i = 0; i < flood; ++i) map.post_visit(7, [](int& count) { ++count; });
  });
  const std::uint64_t to_array = messages_for([&] {
    for (std::size_t i = 0; i < flood; ++i) array.post(op::add, i % 1000, 1);
  });
  CHECK(to_map < flood);
  if (logs_array_posts()) CHECK(to_array < flood);
}

TEST_CASE("a handler's flood stays on the lane whose credit it waits for, as messages") {
  const Cells array(world(), 1);
  const auto pour = [](const Cells& cells) {
    for (std::size_t i = 0; i < flood; ++i) cells.post(op::add, 0, 1);
  };
  CHECK(messages_for([&] { world().post(me(), pour, array); }) > flood);
}

TEST_CASE("the end of a flood leaves while its thread makes no call") {
  if (world().config().handler_thread == "main") return;
  const Cells array(world(), pes());
  const HashMap<int, int> map(world().split(static_cast<std::int64_t>(me())));
  flood_visits = 0;
  world().barrier();
  for (std::size_t i = 0; i < flood; ++i)
    array.post_visit(next_pe(), [](std::int64_t&) { ++flood_visits; });
  for (std::size_t i = 0; i < flood; ++i) map.post_visit(i % 3, [](int&) { ++flood_visits; });
  while (flood_visits < 2 * flood) std::this_thread::yield();
  world().quiesce();
  CHECK(flood_visits == 2 * flood);
}

TEST_CASE("each visit of a flood starts in the World's rounding mode") {
  static constexpr auto spoils = [](std::int64_t& strays) {
    strays += std::fegetround() != FE_TONEAREST ? 1 : 0;
    std::fesetround(FE_DOWNWARD);
  };
  const Cells array(world(), 1);
  const HashMap<int, std::int64_t> map(world());
  for (std::size_t i = 0; i < flood; ++i) array.post_visit(0, spoils);
  for (std::size_t i = 0; i < flood; ++i) map.post_visit(0, spoils);
  world().quiesce();
  CHECK((array.load(0).get() == 0 && map.find(0).get() == 0));
}

TEST_CASE("a bad post in a flood throws at its call") {
  const Cells array(world(), 5);
  for (std::size_t i = 0; i < 1500; ++i) array.post(op::div, i % 5, 1);
  CHECK_FAILS(Error, "5", array.post(op::div, 5, 1));
  CHECK_FAILS(Error, "zero", array.post(op::div, 0, 0));
  struct Choosy {
    std::uint64_t operator()(int key) const { return key >= 0 ? 0 : throw Error("a negative key"); }
  };
  const HashMap<int, int, Choosy> map(world());
  const auto count_up = [](int& count) { ++count; };
  for (std::size_t i = 0; i < 1500; ++i) map.post_visit(0, count_up);
  CHECK_FAILS(Error, "negative", map.post_visit(-1, count_up));
}

TEST_SUITE_END();
