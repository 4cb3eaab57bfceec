#include <functional>
#include <map>
#include <random>
#include <vector>

#include <doctest/doctest.h>

#include <lamellar/detail/containers/combining_cache.hpp>
#include <lamellar/hash.hpp>

using namespace lamellar;
using namespace lamellar::detail;

TEST_CASE_TEMPLATE("a combining cache gives out what it was given, and invents no key", K, bool,
                   std::int8_t, std::uint64_t, double) {
  using Cache = CombiningCache<K, std::uint64_t, std::multiplies<>, Hash<K>>;
  std::mt19937_64 random(sizeof(K));
  for (int trial = 0; trial < 200; ++trial) {
    Cache cache(std::size_t{2} << random() % 8);
    std::map<K, std::uint64_t> given;
    std::map<K, std::uint64_t> left;
    const auto leave = [&](const K& key, const std::uint64_t& value) {
      left.try_emplace(key, 1).first->second *= value;
    };
    for (int log = 0; log < 5; ++log) {
      const std::uint64_t keys = std::uint64_t{1} << random() % 10;
      std::vector<typename Cache::Update> updates(random() % (Cache::most_at_once + 1));
      for (auto& [key, value] : updates) {
        key = static_cast<K>(random() % keys + trial % 3);
        value = random() | 1;
        given.try_emplace(key, 1).first->second *= value;
      }
      cache.add(updates, leave);
    }
    cache.drain(leave);
    REQUIRE((left == given && cache.size() == 0));
  }
}

TEST_CASE("a common key stays in a combining cache while rare ones pass") {
  using Cache = CombiningCache<std::uint64_t, int, std::plus<>, Hash<std::uint64_t>>;
  Cache cache(1024);
  std::mt19937_64 random(1);
  int departures = 0;
  for (int log = 0; log < 200; ++log) {
    std::vector<Cache::Update> updates(Cache::most_at_once);
    for (Cache::Update& update : updates) update = {random() % 2 == 0 ? 7 : random(), 1};
    cache.add(updates,
              [&](const std::uint64_t& key, const int&) { departures += key == 7 ? 1 : 0; });
  }
  // Of about 50,000 updates.
  CHECK(departures < 1000);
}
