#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "tests/harness/arrays.hpp"

using namespace lamellar;

namespace {

using Numbers = std::vector<std::size_t>;

template <class Loop>
concept HasPositions = requires(Loop loop) { loop.enumerate(); } || requires(Loop loop) {
  loop.skip(1);
} || requires(Loop loop) { loop.zip(loop); };

using Whole = decltype(UnsafeArray<int>().dist_iter());
static_assert(HasPositions<Whole> &&
              !HasPositions<decltype(std::declval<Whole>().filter(std::identity{}))>);
static_assert(std::ranges::input_range<decltype(UnsafeArray<int>().onesided_iter())>);

template <class T>
std::vector<T> selected(const std::vector<T>& all, std::size_t skip, std::size_t step,
                        std::size_t take) {
  std::vector<T> some;
  for (std::size_t i = skip; i < all.size() && some.size() < take; i += step)
    some.push_back(all[i]);
  return some;
}

}  // namespace

TEST_SUITE_BEGIN("iterators");

TEST_CASE("skip, step_by and take count over the whole array, or over this PE's elements") {
  for (const Distribution distribution : distributions_of(103)) {
    const auto array = counting<ReadOnlyArray<std::size_t>>(103, distribution).sub_array(2, 101);
    const Numbers all = array.to_vector().get();
    const Numbers own(array.local_data().begin(), array.local_data().end());
    for (const auto [skip, step, take] : {std::array<std::size_t, 3>{0, 1, 999},
                                          {5, 4, 11},
                                          {1, 6, 999},
                                          {98, 500, 3},
                                          {200, 2, 1},
                                          {3, 1, 0}}) {
      const Numbers expected = selected(all, skip, step, take);
      const auto loop = array.dist_iter().skip(skip).step_by(step).take(take);
      CHECK(loop.collect<Numbers>() == expected);
      CHECK(loop.sum() == std::accumulate(expected.begin(), expected.end(), std::size_t{0}));
      CHECK(loop.enumerate()
                .filter([&](std::size_t i, std::size_t value) { return expected.at(i) == value; })
                .count() == expected.size());
      CHECK(array.local_iter().skip(skip).step_by(step).take(take).collect<Numbers>() ==
            selected(own, skip, step, take));
    }
  }
}

TEST_CASE("adaptors chain, and collect keeps the global order") {
  for (const Distribution distribution : distributions_of(50)) {
    const auto numbers = counting<AtomicArray<int>>(50, distribution);
    const UnsafeArray<double> halves(world(), 50, distribution);
    halves.dist_iter()
        .zip(numbers.dist_iter())
        .for_each([](double& half, AtomicElement<int> number) { half = number.load() / 2.0; });
    const auto sevens = halves.dist_iter().enumerate().skip(1).filter_map(
        [](std::size_t i, double half) { return i % 7 == 0 ? std::optional(half) : std::nullopt; });
    CHECK(sevens.collect<ReadOnlyArray<double>>(Distribution::cyclic).to_vector().get() ==
          std::vector{3.5, 7.0, 10.5, 14.0, 17.5, 21.0, 24.5});
    CHECK(sevens.collect<LocalLockArray>().size() == 7);
    CHECK(sevens.reduce(op::max) == 24.5);
    CHECK(numbers.dist_iter()
              .take(2)
              .enumerate()
              .collect<std::vector<std::pair<std::size_t, int>>>()
              .back()
              .second == 1);
  }
  const auto digits = counting<UnsafeArray<int>>(10, Distribution::block);
  const auto text = digits.dist_iter().map([](int digit) { return std::to_string(digit); });
  CHECK(text.with_schedule(Schedule::dynamic).reduce(std::plus{}) == "0123456789");
  CHECK_FALSE(text.take(0).reduce(std::plus{}).has_value());
}

TEST_CASE_TEMPLATE("every schedule visits each element once, under the array's lock", Array,
                   LocalLockArray<int>, GlobalLockArray<int>) {
  const Array array(world(), 5000, Distribution::block_cyclic(64));
  for (const Schedule schedule : {Schedule::fixed, Schedule::dynamic, Schedule::chunk(7),
                                  Schedule::guided, Schedule::work_stealing}) {
    array.dist_iter().with_schedule(schedule).for_each([](int& element) { ++element; });
    array.local_iter().with_schedule(schedule).for_each([](int& element) { ++element; });
  }
  world().barrier();
  CHECK(array.to_vector().get() == std::vector(5000, 10));
  CHECK_FAILS(Error, "could deadlock",
              array.dist_iter().for_each([&](int) { array.add(0, 1).get(); }));
}

TEST_CASE("chunks are ranges of local elements") {
  const auto array = counting<UnsafeArray<std::size_t>>(11 * pes(), Distribution::block);
  const auto ends = array.local_iter().skip(1).chunks(4).map(
      [](std::span<std::size_t> chunk) { return chunk.back() - 11 * me(); });
  CHECK(ends.collect<Numbers>() == Numbers{4, 8, 10});
  CHECK_FAILS(Error, "at least 1", array.local_iter().chunks(0));
  CHECK_FAILS(Error, "at least 1", array.dist_iter().step_by(0));
}

TEST_CASE("zip refuses unlike arrays, and an exception reaches every PE") {
  const UnsafeArray<int> block(world(), 12 * pes());
  CHECK_FAILS(Error, "equal sizes", block.dist_iter().zip(block.dist_iter().skip(1)));
  for (const Distribution other : {Distribution::cyclic, Distribution::block_cyclic(4)}) {
    const UnsafeArray<int> dealt(world(), block.size(), other);
    if (pes() == 1) continue;
    CHECK_FAILS(Error, "same team and distribution", block.dist_iter().zip(dealt.dist_iter()));
    CHECK_FAILS(Error, "same team and distribution", block.local_iter().zip(dealt.local_iter()));
  }
  if (pes() == 2) {
    // Both begin and end alike on each PE.
    const UnsafeArray<int> pairs(world(), 20, Distribution::block_cyclic(2));
    const UnsafeArray<int> fours(world(), 24, Distribution::block_cyclic(4));
    CHECK_FAILS(Error, "same team and distribution",
                pairs.dist_iter().zip(fours.sub_array(2, 22).dist_iter()));
    CHECK(fours.sub_array(1, 9).dist_iter().zip(fours.sub_array(9, 17).dist_iter()).count() == 8);
  }
  const UnsafeArray<int> labels(world(), 3 * pes());
  CHECK(block.local_iter().chunks(4).zip(labels.local_iter()).count() == 3);
  const auto once = block.onesided_iter();
  CHECK(*once.begin() == 0);
  CHECK_FAILS(Error, "only once", once.begin());
  CHECK_FAILS(std::runtime_error, "the last",
              block.dist_iter().skip(block.size() - 1).for_each([](int) {
                throw std::runtime_error("the last");
              }));
}

TEST_CASE("an exception in joining the workers' results reaches every PE") {
  const auto array = counting<UnsafeArray<std::size_t>>(2 * pes(), Distribution::block);
  const auto add = [](std::size_t one, std::size_t other) {
    if (one + other == 1) throw std::runtime_error("the first two");
    return one + other;
  };
  CHECK_FAILS(std::runtime_error, "the first two", array.dist_iter().reduce(add));
  CHECK(world().all_reduce(std::size_t{1}, op::sum) == pes());
}

TEST_CASE_TEMPLATE("one PE's guard fails a collective loop or a fill on all", Array,
                   LocalLockArray<int>, GlobalLockArray<int>) {
  const Array array(world(), 4 * pes());
  const auto try_both = [&] {
    CHECK_FAILS(Error, "guard", array.dist_iter().sum());
    CHECK_FAILS(Error, "guard", array.fill(1));
  };
  if (me() == 0) {
    const auto guard = array.read_local_data();
    try_both();
  } else {
    try_both();
  }
  array.fill(2);
  CHECK(array.dist_iter().sum() == 8 * static_cast<int>(pes()));
}

TEST_CASE("reading 5,000 remote elements one by one takes a few transfers") {
  const auto array = counting<AtomicArray<std::size_t>>(5000, Distribution::cyclic);
  const std::uint64_t before = world().stats().messages_sent;
  std::size_t next = 0;
  for (const std::size_t element : array.onesided_iter()) next += element == next ? 1 : 0;
  world().quiesce();
  CHECK(next == 5000);
  CHECK(world().stats().messages_sent - before <= 2 * pes());
}

TEST_SUITE_END();
