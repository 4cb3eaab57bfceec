#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

using Counts = HashMap<std::uint64_t, std::int64_t>;

constexpr auto increase = [](std::int64_t& count, std::int64_t by) { count += by; };

std::int64_t doubled(std::int64_t& count) { return count *= 2; }

template <class Map>
std::int64_t total_of(const Map& map) {
  std::int64_t total = 0;
  map.for_each([&](const auto& /*key*/, std::int64_t count) { total += count; });
  return map.team().all_reduce(total, op::sum);
}

/// Sends every key to one of two slots.
struct Clashing {
  std::size_t operator()(int key) const { return static_cast<std::size_t>(key % 2); }
};

template <class Map>
void check_against_model(int keys_per_pe) {
  const Map map(world());
  std::map<int, std::string> model;
  std::mt19937 random(me());
  for (int step = 0; step < 600; ++step) {
    const int key = static_cast<int>(random() % keys_per_pe * pes() + me());
    const auto known = model.find(key);
    const auto expected = known != model.end() ? std::optional(known->second) : std::nullopt;
    const auto append = [](std::string& text, const std::string& more) { return text += more; };
    switch (random() % 5) {
      case 0:
        map.insert_or_assign(key, model[key] = std::to_string(step)).get();
        break;
      case 1:
        CHECK(map.erase(key).get() == (model.erase(key) == 1));
        break;
      case 2:
        CHECK(map.visit(key, append, "v").get() == (model[key] += "v"));
        break;
      case 3:
        CHECK(map.visit_if_present(key, append, "p").get() ==
              (expected ? std::optional(known->second += "p") : std::nullopt));
        break;
      default:
        CHECK(map.find(key).get() == expected);
    }
  }
  CHECK(map.size() == world().all_reduce(model.size(), op::sum));
}

}  // namespace

TEST_SUITE_BEGIN("hash_maps");

TEST_CASE("random operations agree with std::map, even where all keys clash") {
  check_against_model<HashMap<int, std::string>>(100);
  check_against_model<HashMap<int, std::string, Clashing>>(20);
}

TEST_CASE("visits from every worker and a user's thread lose no update") {
  const Counts counts(world());
  constexpr std::int64_t visits = 40'000;
  std::thread user([&] {
    for (int i = 0; i < 1000; ++i) counts.post_visit(i, increase, 1);
  });
  world().parallel_for(0, visits, [&](std::int64_t i) {
    counts.post_visit(i % 3 == 0 ? 7 : i % 5000, increase, 1);
    if (i % 1000 == 0) counts.visit(7, increase, 0).get();
  });
  user.join();
  CHECK(counts.size() == 5000);
  CHECK(total_of(counts) == (visits + 1000) * static_cast<std::int64_t>(pes()));
  counts.clear();
  CHECK((counts.size() == 0 && !counts.find(7).get()));
}

TEST_CASE("keys that share their low bits, pairs, tuples and structs are spread evenly") {
  const auto check_spread = []<class Make>(Make key_for) {
    const HashMap<decltype(key_for(0)), std::int64_t> map(world());
    for (std::uint32_t i = 0; i < 1000 * pes() && me() == 0; ++i)
      map.post_visit(key_for(i), increase, 1);
    CHECK(map.size() == 1000 * pes());
    CHECK((map.local_size() > 850 && map.local_size() < 1150));
    map.for_each([&](const auto& key, std::int64_t) { CHECK(map.owner(key) == me()); });
  };
  struct Edge {
    std::uint32_t from, to;
    bool operator==(const Edge&) const = default;
  };
  check_spread([](std::uint32_t i) { return std::uint64_t{i} << 32; });
  check_spread([](std::uint32_t i) { return std::pair(i, i); });
  check_spread(
      [](std::uint32_t i) { return std::tuple(std::to_string(i % 10), std::vector{i / 10}); });
  check_spread([](std::uint32_t i) { return Edge{i % 50, i / 50}; });
}

TEST_CASE("batch_find keeps the order, and a visitor may be of any kind") {
  const Counts counts(world());
  std::vector<int> keys;
  std::vector<std::optional<std::int64_t>> expected;
  for (int i = 0; i < 20'000; ++i) {
    keys.push_back(i * 7 % 5000);
    expected.push_back(keys.back() % 2 == 0 ? std::optional<std::int64_t>(keys.back())
                                            : std::nullopt);
    if (me() == 0 && i < 2500)
      counts.post_visit(2 * i, [](auto& count, int to) { count = to; }, 2 * i);
    counts.post_visit_if_present(2 * i + 1, increase, 1);
  }
  CHECK(counts.size() == 2500);
  CHECK(counts.batch_find(keys).get() == expected);
  CHECK(counts.batch_find({}).get().empty());
  CHECK_FAILS(Error, "-1", counts.batch_find(std::vector{1, -1}));
  world().barrier();
  CHECK(counts.visit(2 * me(), doubled).get() == 4 * me());
  const auto route = [](Context& context, const std::int64_t&) {
    return std::pair(context.source_pe(), context.my_pe());
  };
  CHECK(counts.visit(10, route).get() == std::pair(me(), counts.owner(10)));
  CHECK(!counts.visit_if_present(1, [](std::int64_t&) {}).get());
}

TEST_CASE("a visitor may post but not wait, and its exception reaches the caller") {
  const Counts counts(world());
  struct Spread {
    void operator()(std::int64_t& count, const Counts& map, std::uint64_t key, int depth) const {
      ++count;
      for (std::uint64_t child = 0; child < 2 && depth > 0; ++child)
        map.post_visit(2 * key + child, Spread{}, map, 2 * key + child, depth - 1);
    }
  };
  counts.post_visit(1, Spread{}, counts, 1, 13);
  CHECK(total_of(counts) == 16'383 * static_cast<std::int64_t>(pes()));
  CHECK_FAILS(
      RemoteError, "may not wait",
      counts.visit(1, [](std::int64_t&, const Counts& map) { map.erase(1).get(); }, counts).get());
  CHECK_FAILS(RemoteError, "may not wait", counts.visit(2, [](std::int64_t&) { yield(); }).get());
  if (world().num_threads() > 1) {
    const auto loop = [](Context& here, std::int64_t& count) {
      here.world().parallel_for(0, 100, [&](int) { ++count; });
    };
    CHECK_FAILS(RemoteError, "may not wait", counts.visit(2, loop).get());
  }
  CHECK_FAILS(RemoteError, "no good",
              counts.visit(2, [](std::int64_t&) { throw Error("no good"); }).get());
  CHECK(counts.find(2).get() == pes());
}

TEST_CASE("for_each sees the entries of its start once, while it posts to the map and waits") {
  const Counts counts(world());
  constexpr std::uint64_t keys = 3000;
  for (std::uint64_t key = me(); key < keys; key += pes()) counts.post_visit(key, increase, 1);
  std::size_t seen = 0;
  counts.for_each([&](std::uint64_t key, std::int64_t& count) {
    ++seen;
    for (std::uint64_t i = 0; i < 10; ++i) counts.post_visit(keys + 10 * key + i, increase, 1);
    if (key % 100 == 0) {
      CHECK(counts.visit(key, increase, 1).wait_for(std::chrono::minutes(1)));
      CHECK(count == 2);
    }
    ++count;
  });
  CHECK(world().all_reduce(seen, op::sum) == keys);
  CHECK(total_of(counts) == 12 * keys + keys / 100);

  CHECK(counts.erase_if([&](std::uint64_t key, std::int64_t) {
    if (key == 5) CHECK(counts.erase(key).get());
    return key >= keys || key == 5;
  }) == 10 * keys);
  CHECK(counts.size() == keys - 1);
  CHECK_FAILS(Error, "no good", counts.for_each([](std::uint64_t key, std::int64_t) {
    if (key == 1) throw Error("no good");
  }));
  CHECK(counts.find(1).get() == 2);
}

TEST_CASE("no visitor changes an entry during a call that only the runtime waits in") {
  const AtomicArray<int> array(world(), 1000);
  const SharedMemoryRegion<char> region(world(), 1 << 20);
  std::vector<std::size_t> indices(200'000);
  for (std::size_t i = 0; i < indices.size(); ++i) indices[i] = i * 7 % array.size();
  const std::vector<char> block(region.size());
  const auto check = [](const auto& call) {
    const Counts counts(world());
    const std::uint64_t keys = 3 * pes();
    for (std::uint64_t key = me(); key < keys; key += pes()) counts.post_visit(key, increase, 1);
    counts.for_each([&](std::uint64_t key, std::int64_t& count) {
      const std::int64_t before = count;
      counts.post_visit(key, increase, 100);
      call();
      count = before + 1;
    });
    CHECK(total_of(counts) == 102 * keys);
  };
  check([&] { array.batch_add(indices, 1).detach(); });
  check([&] {
    for (int i = 0; i < 24; ++i) region.put((me() + 1) % pes(), 0, block).detach();
  });
  check([] {
    for (int i = 0; i < 20; ++i) static_cast<void>(OneSidedMemoryRegion<char>(world(), 8));
  });
}

TEST_CASE("a map lives on a sub-team, and travels in messages") {
  const Team half = world().split(static_cast<int>(me() % 2));
  const Counts counts(half);
  half.post_all([](const Counts& map) { map.post_visit(3, increase, 1); }, counts);
  CHECK(total_of(counts) == half.num_pes() * half.num_pes());
}

TEST_SUITE_END();
