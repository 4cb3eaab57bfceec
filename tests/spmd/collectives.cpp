#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

TEST_SUITE_BEGIN("collectives");

TEST_CASE("no PE leaves a barrier before all have entered it") {
  const auto entered = make_darc<std::atomic<int>>(world(), 0);
  for (int round = 1; round <= 50; ++round) {
    if (static_cast<Pe>(round) % pes() == me()) sleep_for(std::chrono::microseconds(200));
    *entered = round;
    world().barrier();
    const auto read = [](const Darc<std::atomic<int>>& there) { return there->load(); };
    for (const int seen : world().exec_am_all(read, entered).get()) CHECK(seen >= round);
  }
}

TEST_CASE("tasks and handlers run while main does nothing but small reductions") {
  const auto steps = make_darc<std::atomic<int>>(world(), 0);
  const auto step = [](const Darc<std::atomic<int>>& there) { ++*there; };
  Future<void> task = world().spawn([&] {
    for (int i = 0; i < 10; ++i) world().exec_am_pe(next_pe(), step, steps).get();
    sleep_for(std::chrono::microseconds(100));
    ++*steps;
  });
  while (!world().all_reduce(*steps == 11, op::bit_and)) world().barrier();
  task.get();
}

TEST_CASE("the steps of two teams, of open collectives and of failed ones do not mix") {
  const Team same = world().split(0, 0);
  for (std::size_t round = 0; round < 20; ++round) {
    // More than a fastbox holds, and ahead of the other team's on some members only.
    std::vector<Future<std::size_t>> open;
    const auto start_all = [&] {
      for (std::size_t i = 0; i < round; ++i) open.push_back(same.async_all_reduce(i, op::sum));
    };
    if (me() % 2 == 0) start_all();
    CHECK(world().all_reduce(round + 100, op::sum) == (round + 100) * pes());
    if (me() % 2 != 0) start_all();
    CHECK(same.all_reduce(round + 200, op::sum) == (round + 200) * pes());
    for (std::size_t i = 0; i < round; ++i) CHECK(open[i].get() == i * pes());
    if (pes() == 1 || round % 4 != 0) continue;
    CHECK_FAILS(CollectiveMismatch, "all_reduce",
                me() == round % pes() ? world().barrier() : void(world().all_reduce(1, op::sum)));
  }
}

TEST_CASE("all_reduce applies each operation") {
  const std::size_t n = pes();
  CHECK(world().all_reduce(me() + 1, op::sum) == n * (n + 1) / 2);
  CHECK(world().all_reduce(2, op::prod) == 1 << n);
  CHECK(world().all_reduce(-static_cast<int>(me()), op::min) == 1 - static_cast<int>(n));
  CHECK(world().all_reduce(me(), op::max) == n - 1);
  CHECK(world().all_reduce(static_cast<double>(me()), op::mean) == static_cast<double>(n - 1) / 2);
  CHECK(world().all_reduce(1U << me(), op::bit_or) == (1U << n) - 1);
  CHECK(world().all_reduce(~(1U << me()), op::bit_and) == ~((1U << n) - 1));
  CHECK(world().all_reduce(true, op::bit_xor) == (n % 2 == 1));
  CHECK(world().all_reduce(std::uint8_t{200}, op::sum) == 200 * n % 256);
  const double nan_on_last = me() == n - 1 ? std::numeric_limits<double>::quiet_NaN() : 1;
  CHECK(std::isnan(world().all_reduce(nan_on_last, op::min)));
}

TEST_CASE("a callable is applied in rank order, and to the elements of vectors and arrays") {
  std::string ranks;
  for (Pe pe = 0; pe < pes(); ++pe) ranks += std::to_string(pe);
  const std::string own = std::to_string(me());
  CHECK(world().all_reduce(own, std::plus{}) == ranks);
  CHECK((world().all_reduce(std::array{own, std::string()}, op::sum) ==
         std::array{ranks, std::string()}));
  CHECK((world().all_reduce(std::vector<double>(50'000, 0.5), op::sum) ==
         std::vector(50'000, 0.5 * static_cast<double>(pes()))));
  CHECK(
      (world().all_reduce(std::vector{true, me() != 0}, op::bit_and) == std::vector{true, false}));
  CHECK(world().all_reduce(std::vector<int>(), op::max).empty());
}

TEST_CASE("floating-point results have the same bits on every PE, whatever the order of arrival") {
  std::optional<std::uint64_t> first;
  for (Pe late = 0; late < pes(); ++late) {
    if (me() == late) sleep_for(std::chrono::milliseconds(1));
    const double own = std::pow(-10.0, 5.0 * static_cast<double>(me())) / 3;
    const auto bits = std::bit_cast<std::uint64_t>(world().all_reduce(own, op::sum));
    CHECK(world().all_reduce(bits, op::min) == world().all_reduce(bits, op::max));
    CHECK(first.emplace(first.value_or(bits)) == bits);
  }
}

TEST_CASE("many collectives can be open at once, and waited for in any order") {
  std::vector<Future<std::vector<std::size_t>>> sums;
  std::vector<Future<void>> barriers;
  if (me() == 0) sleep_for(std::chrono::milliseconds(2));
  for (std::size_t i = 0; i < 100; ++i) {
    sums.push_back(world().async_all_reduce(std::vector(1 + i * 20, i), op::sum));
    barriers.push_back(world().async_barrier());
  }
  for (std::size_t i = 100; i-- > 0;) {
    barriers[i].get();
    CHECK(sums[i].get().back() == i * pes());
  }
}

TEST_CASE("a value may hold handles") {
  const auto number = make_darc<Pe>(world(), me());
  if (me() == 0) sleep_for(std::chrono::milliseconds(1));
  const auto last = [](const Darc<Pe>& /*lower*/, Darc<Pe> higher) { return higher; };
  CHECK(*world().all_reduce(number, last) == me());
}

TEST_CASE("members that disagree all throw, and can go on") {
  if (pes() == 1) return;
  for (Pe odd = 0; odd < pes(); ++odd) {
    const bool is_odd = me() == odd;
    CHECK_FAILS(CollectiveMismatch, "called barrier",
                is_odd ? world().barrier() : void(world().all_reduce(1, op::sum)));
    CHECK_FAILS(CollectiveMismatch, "called all_reduce",
                is_odd ? void(world().all_reduce(1, op::sum)) : world().barrier());
    CHECK_FAILS(CollectiveMismatch, "size of",
                world().all_reduce(std::vector<int>(is_odd ? 3 : 4), op::sum));
    CHECK_FAILS(CollectiveMismatch, "different types",
                is_odd ? world().all_reduce(1, op::max) : world().all_reduce(1, op::sum));
    CHECK(world().all_reduce(std::size_t{1}, op::sum) == pes());
  }
}

TEST_CASE("an operation that throws fails the call on every PE") {
  if (pes() == 1) return;
  CHECK_FAILS(std::runtime_error, "no sum",
              world().all_reduce(1, [](int, int) -> int { throw std::runtime_error("no sum"); }));
}

TEST_CASE("several large collectives can be open at once, and own their memory until they end") {
  // More than three direct copies each, and no multiple of anything.
  constexpr std::size_t count = 450'001;
  std::vector<std::uint64_t> sums(count);
  std::iota(sums.begin(), sums.end(), me());
  std::vector<std::uint64_t> copy = sums;
  const Pe root = pes() - 1;
  Future<void> summed = world().async_all_reduce_in_place(sums, op::sum);
  Future<std::vector<std::uint64_t>> value = world().async_broadcast(copy, 0);
  world().broadcast_in_place(copy, root);
  const auto holds = [](const std::vector<std::uint64_t>& values, std::uint64_t first,
                        std::uint64_t step) {
    return values.size() == count && std::ranges::all_of(values, [&](std::uint64_t each) {
             return each == std::exchange(first, first + step);
           });
  };
  CHECK(holds(copy, root, 1));
  std::ranges::fill(copy, 0);
  summed.get();
  CHECK(holds(sums, pes() * root / 2, pes()));
  std::ranges::fill(sums, 0);
  CHECK(holds(value.get(), 0, 1));
}

TEST_CASE("large reductions of numbers are right after an odd or an even number of segments") {
  for (const std::size_t count : {16'385, 65'536, 131'073, 300'007}) {
    std::vector<std::uint32_t> own(count);
    std::iota(own.begin(), own.end(), me());
    std::vector<std::uint32_t> sums(count);
    for (std::size_t i = 0; i < count; ++i)
      sums[i] = static_cast<std::uint32_t>(pes() * i + pes() * (pes() - 1) / 2);
    const Pe root = count % pes();
    auto at_root = world().async_reduce(own, op::sum, root);
    CHECK((world().all_gatherv(world().reduce_scatter(own, op::sum)) == sums));
    world().all_reduce_in_place(own, op::sum);
    CHECK((own == sums));
    CHECK((at_root.get() == (me() == root ? std::optional(sums) : std::nullopt)));
  }
}

TEST_SUITE_END();
