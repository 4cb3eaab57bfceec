#include "lib/containers/array/merge.hpp"

#include <algorithm>
#include <array>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <lamellar/error.hpp>

using namespace lamellar;
using namespace lamellar::detail;

namespace {

/// Its origin rises along the runs, so its own order is the stable one by its key.
template <std::size_t Words>
struct Keyed {
  auto operator<=>(const Keyed&) const = default;

  std::uint32_t key;
  std::array<std::uint32_t, Words> origin;
};

constexpr auto on_two_threads = [](FunctionRef<void()> task) {
  const std::jthread other(task);
  task();
};

/// Sorted runs of random lengths, some of them empty or far longer than the rest.
template <class Record>
Edges add_runs(std::vector<Record>& records, std::size_t count, std::mt19937& random) {
  const std::size_t usual = (std::size_t{1} << 20) / sizeof(Record) / count + 2;
  const std::uint32_t keys = std::array{1U, 5U, 1U << 20}[random() % 3];
  const std::uint32_t drift = random() % 2 == 0 ? 0 : keys / 2;
  Edges edges{0};
  for (std::size_t run = 0; run < count; ++run) {
    const std::size_t length = random() % (random() % 9 == 0 ? 9 * usual : usual);
    for (std::size_t i = random() % 7 == 0 ? length : 0; i < length; ++i) {
      records.push_back({static_cast<std::uint32_t>(random() % keys + drift * (count - run)),
                         {static_cast<std::uint32_t>(records.size())}});
    }
    std::ranges::sort(std::span(records).subspan(edges.back() / sizeof(Record)));
    edges.push_back(records.size() * sizeof(Record));
  }
  return edges;
}

}  // namespace

TEST_CASE_TEMPLATE("a pass of a merge is a stable sort of each group of runs", Record, Keyed<2>,
                   Keyed<5000>) {
  const OrderingBy<Record, decltype(&Record::key)> ordering(&Record::key);
  std::mt19937 random(sizeof(Record));
  for (const std::size_t count : {1, 2, 3, 4, 5, 8, 9, 17, 31, 32, 33, 64, 70}) {
    CAPTURE(count);
    std::vector<Record> records;
    const Edges runs = add_runs(records, count, random);
    std::vector<Record> merged(records.size());
    const Edges edges =
        merge_runs(std::as_bytes(std::span(records)), runs,
                   std::as_writable_bytes(std::span(merged)), ordering, on_two_threads);
    REQUIRE(edges.size() == (count + merge_fan_in - 1) / merge_fan_in + 1);
    for (std::size_t i = 1; i < edges.size(); ++i) {
      REQUIRE(edges[i] == runs[std::min(i * merge_fan_in, count)]);
      std::ranges::sort(std::span(records)
                            .first(edges[i] / sizeof(Record))
                            .subspan(edges[i - 1] / sizeof(Record)));
    }
    CHECK((merged == records));
  }
}

TEST_CASE_TEMPLATE("integers are merged as std::merge does, by vectors where the CPU has them", T,
                   std::int16_t, std::int32_t, std::uint32_t, std::int64_t, std::uint64_t) {
  const OrderingBy<T, OwnKey> ordering({});
  std::mt19937_64 random(sizeof(T));
  for (int trial = 0; trial < 1000; ++trial) {
    std::array<std::vector<T>, 2> runs;
    for (std::vector<T>& run : runs) {
      const std::uint64_t mask = std::array{0UL, 3UL, 1UL << 63 | 255, ~0UL}[random() % 4];
      run.resize(random() % (random() % 4 == 0 ? 20 : 500));
      for (T& key : run) key = static_cast<T>(random() & mask);
      std::ranges::sort(run);
    }
    std::vector<T> expected(runs[0].size() + runs[1].size());
    std::vector<T> merged = expected;
    std::ranges::merge(runs[0], runs[1], expected.begin());
    ordering.merge(std::as_bytes(std::span(runs[0])), std::as_bytes(std::span(runs[1])),
                   std::as_writable_bytes(std::span(merged)).data());
    REQUIRE((merged == expected));
  }
}

TEST_CASE("a merge refuses keys that change") {
  std::mt19937 random(1);
  const auto key = [&random](std::uint64_t /*record*/) { return random(); };
  const OrderingBy<std::uint64_t, decltype(key)> ordering(key);
  const std::vector<std::uint64_t> records(400'000);
  std::vector<std::uint64_t> merged(records.size());
  const Edges runs{0, 800'000, 1'600'000, 3'200'000};
  CHECK_THROWS_WITH_AS(
      merge_runs(std::as_bytes(std::span(records)), runs, std::as_writable_bytes(std::span(merged)),
                 ordering, [](FunctionRef<void()> task) { task(); }),
      doctest::Contains("do not compare the same way"), Error);
}

TEST_CASE("once a key has thrown, no task of a merge takes another piece") {
  bool throws = false;
  std::size_t calls = 0;
  const auto key = [&](std::uint64_t record) {
    if (std::exchange(throws, false)) throw Error("no key");
    ++calls;
    return record;
  };
  const OrderingBy<std::uint64_t, decltype(key)> ordering(key);
  const std::vector<std::uint64_t> records(400'000);
  std::vector<std::uint64_t> merged(records.size());
  const auto with_late_task = [&](FunctionRef<void()> task) {
    throws = true;
    CHECK_THROWS_WITH(task(), "no key");
    calls = 0;
    task();
    CHECK(calls == 0);
    throw Error("no key");
  };
  CHECK_THROWS_WITH(merge_runs(std::as_bytes(std::span(records)), {0, 1'600'000, 3'200'000},
                               std::as_writable_bytes(std::span(merged)), ordering, with_late_task),
                    "no key");
}
