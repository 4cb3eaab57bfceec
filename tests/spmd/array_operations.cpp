#include <cmath>
#include <limits>
#include <vector>

#include "tests/harness/arrays.hpp"

using namespace lamellar;
using namespace std::chrono_literals;

namespace {

__extension__ using Wide = __int128;

struct Point {
  double x;
  std::int64_t y;
  std::int64_t z;

  Point operator+(const Point& other) const { return {x + other.x, y + other.y, z + other.z}; }
  bool operator==(const Point&) const = default;
};

template <class Array>
concept CanAdd = requires(Array array) { array.add(0, {}); };
template <class Array>
concept CanShift = requires(Array array) { array.batch_shl({0}, 1); };

static_assert(CanShift<AtomicArray<Wide>> && !CanShift<AtomicArray<double>> &&
              !CanShift<ReadOnlyArray<int>>);
static_assert(!CanAdd<AtomicArray<bool>>);

/// Every PE and worker adds `one` to element 0 in every way at once, 54 times in all for each turn.
template <class T>
T hammered(T one, int turns) {
  const AtomicArray<T> array(world(), pes());
  world().parallel_for(
      0, turns,
      [&](int) {
        array.batch_add(std::vector<int>(50), one).detach();
        array.add(0, one).detach();
        array.post(op::add, 0, one);
        array.add_range(0, {one}).detach();
        world().post(
            0, [](const AtomicArray<T>& there, T value) { there.local_data()[0].add(value); },
            array, one);
      },
      Schedule::dynamic);
  world().quiesce();
  return array.load(0).get();
}

}  // namespace

TEST_SUITE_BEGIN("array_operations");

TEST_CASE_TEMPLATE("each operation does what its name says", T, std::int8_t, Wide) {
  const AtomicArray<T> array(world(), pes());
  const std::size_t i = next_pe();
  array.store(i, 5).get();
  const std::vector<T> before{array.fetch_mul(i, 6).get(),    array.fetch_div(i, -4).get(),
                              array.fetch_rem(i, 4).get(),    array.fetch_shl(i, 2).get(),
                              array.fetch_shr(i, 1).get(),    array.fetch_bit_and(i, 15).get(),
                              array.fetch_bit_or(i, 3).get(), array.fetch_min(i, 9).get(),
                              array.swap(i, -2).get(),        array.fetch_shr(i, -1).get(),
                              array.fetch_shl(i, -1).get(),   array.load(i).get()};
  CHECK((before == std::vector<T>{5, 30, -7, -3, -12, -6, 10, 11, 9, -2, -1, 0}));

  const T lowest = op::shl(T{1}, T{8 * sizeof(T) - 1});
  array.store(i, lowest).get();
  array.div(i, -1).get();
  CHECK((array.fetch_rem(i, -1).get() == lowest && array.load(i).get() == 0));
  CHECK_FAILS(Error, "divided by zero", array.batch_div({i, i}, {1, 0}));
  CHECK_FAILS(Error, "divided by zero", array.post(op::rem, i, 0));
  CHECK_FAILS(Error, "divided by zero", array.local_data()[0].div(0));
  CHECK_FAILS(Error, "index -1 is out of range", array.add(static_cast<Pe>(-1), 1));
  CHECK_FAILS(Error, "out of range", array.post(op::add, pes(), 1));
  CHECK_FAILS(Error, "2 elements from index", array.put(pes() - 1, {1, 2}));
}

TEST_CASE("an integer that does not fit its element is refused on every path") {
  const AtomicArray<int> array(world(), pes());
  const SharedMemoryRegion<int> region(world(), 1);
  constexpr std::int64_t large = std::int64_t{1} << 40;
  CHECK_FAILS(Error, "1099511627776", array.add(0, large));
  CHECK_FAILS(Error, "1099511627776", array.local_data()[0].add(large));
  CHECK_FAILS(Error, "1099511627776", region.compare_exchange(0, 0, 0, large));
  CHECK_FAILS(Error, "1099511627776", region.wait_until(0, large));
  CHECK_FAILS(Error, "1.7 does not fit its parameter, which holds the integers", array.add(0, 1.7));
  CHECK_FAILS(Error, "0.5 does not fit",
              array.local_iter().map([](int) { return 0.5; }).collect<std::vector<int>>());
  CHECK_FAILS(Error, "18446744073709551616", array.add(0, detail::Uint128{1} << 64));
  CHECK_FAILS(Error, "-1099511627776", array.add(0, detail::Int128{-large}));
  CHECK(array.fetch_add(me(), 2.0).get() == 0);
  CHECK(array.fetch_add(me(), detail::Int128{-1}).get() == 2);
  CHECK_FAILS(Error, "ends at 0, before", array.sub_array(1, 0));
}

TEST_CASE("exchanges, floats and bools") {
  const LocalLockArray<double> numbers(world(), 1);
  const auto [won, previous] = numbers.compare_exchange_epsilon(0, 0.05, 7, 0.1).get();
  CHECK(previous == (won ? 0 : 7));
  CHECK(world().all_reduce(int{won}, op::sum) == 1);
  numbers.div(0, 0).get();
  CHECK(std::isinf(numbers.load(0).get()));

  const AtomicArray<bool> flags(world(), 2);
  CHECK(world().all_reduce(int{flags.compare_exchange(1, false, true).get().exchanged}, op::sum) ==
        1);
  CHECK((flags.batch_fetch_bit_or({1, 0}, std::vector{true, false}).get() ==
         std::vector{true, false}));
  CHECK((flags.sum().get() == 1 && flags.bit_or().get() && !flags.bit_and().get()));
}

TEST_CASE("no update to one element is lost, whichever way it comes") {
  const std::int64_t total = static_cast<std::int64_t>(pes()) * 54 * 60;
  CHECK(hammered<std::int64_t>(1, 60) == total);
  CHECK(hammered(0.5, 60) == static_cast<double>(total) / 2);
  CHECK(hammered(Point{1, 2, -1}, 60) == Point{static_cast<double>(total), 2 * total, -total});
}

TEST_CASE("a reduction outlives its array") {
  for (int round = 0; round < 50; ++round) {
    Future<long> sum;
    {
      const AtomicArray<long> array(world(), 100);
      if (world().my_pe() == 0) array.store(99, 7).get();
      world().barrier();
      sum = array.sum();
    }
    CHECK(sum.get() == 7);
  }
}

TEST_CASE("reductions keep the order, skip empty parts and pass errors on") {
  for (const Distribution distribution : distributions_of(pes() + 4)) {
    const auto array =
        counting<ReadOnlyArray<std::uint8_t>>(pes() + 4, distribution).sub_array(2, 5);
    CHECK((array.prod().get() == 24 && array.max().get() == 4 && array.bit_xor().get() == 5));
    const auto none = array.sub_array(1, 1);
    CHECK((none.sum().get() == 0 && none.prod().get() == 1 && none.bit_and().get() == 255 &&
           !none.max().get()));
  }
  const auto array = counting<LocalLockArray<int>>(40'000, Distribution::block);
  const auto next = [](int lower, int higher) {
    return lower < higher ? higher : throw std::runtime_error("out of order");
  };
  CHECK(array.reduce(+next).get() == 39'999);
  CHECK_FAILS(RemoteError, "no good",
              array.reduce([](int, int) -> int { throw std::runtime_error("no good"); }).get());

  world().quiesce();  // the others' reductions pass through this PE too
  const std::uint64_t before = world().stats().messages_sent;
  world().barrier();
  if (me() == 0) CHECK(array.sum().get() == 799'980'000);
  world().quiesce();
  CHECK(world().stats().messages_sent - before <= pes() + 1);
}

TEST_CASE("range transfers of an unsafe array run no handler") {
  const UnsafeArray<int> array(world(), 1000, Distribution::cyclic);
  const std::uint64_t before = world().stats().messages_sent;
  array.put(0, std::vector(1000, 3)).get();
  CHECK(array.to_vector().get() == std::vector(1000, 3));
  world().quiesce();
  CHECK(world().stats().messages_sent == before);
}

TEST_CASE("a reader of a GlobalLockArray never sees half a write") {
  const GlobalLockArray<std::size_t> array(world(), 30'000, Distribution::cyclic);
  const auto is_even = [](const auto& values) {
    return std::ranges::adjacent_find(values, std::not_equal_to{}) == values.end();
  };
  for (std::size_t turn = 1; turn <= 10; ++turn) {
    Future<void> put = array.put(0, std::vector(array.size(), turn * pes() + me()));
    CHECK(is_even(array.to_vector().get()));
    CHECK(array.sum().get() % array.size() == 0);
    CHECK(is_even(array.read_local_data()));
    put.get();
    std::ranges::fill(array.collective_write_local_data(), turn);
  }
}

TEST_CASE_TEMPLATE("an operation waits for a guard, and is refused beside its own task's", Array,
                   LocalLockArray<int>, GlobalLockArray<int>) {
  const Array array(world(), pes());
  Future<int> fetched;
  Future<std::int64_t> sum;
  if (me() == 0) {
    const auto guard = array.write_local_data();
    CHECK_FAILS(Error, "could deadlock", array.load(0));
    CHECK_FAILS(Error, "could deadlock", array.sum());
    world().barrier();
    fetched = world().spawn([&] { return array.fetch_add(0, 0).get(); });
    CHECK_FALSE(fetched.wait_for(2ms));
    world().barrier();
    guard[0] = 5;
  } else {
    world().barrier();
    fetched = array.fetch_add(0, 0);
    sum = array.sum();
    CHECK_FALSE(fetched.wait_for(2ms));
    world().barrier();
    CHECK(sum.get() == 5);
  }
  CHECK(fetched.get() == 5);
  world().barrier();

  // Reads pass a writer that waits for the guard, as they would otherwise never end.
  auto guard = array.read_local_data();
  CHECK_FAILS(Error, "could deadlock", array.add(0, 1));
  world().barrier();
  Future<void> writer = world().spawn([&] { array.add(me(), 1).get(); });
  sleep_for(1ms);
  CHECK((array.load(0).get() == 5 && array.sum().get() == 5));
  world().barrier();
  guard.unlock();
  writer.get();
}

TEST_CASE("conversions keep the storage, finish what is under way, and name a second holder") {
  AtomicArray<int> atomic(world(), 2 * pes());
  atomic.post(op::add, 0, 1);
  {
    const auto part = me() == pes() - 1 ? atomic.sub_array(0, 1) : AtomicArray<int>();
    CHECK_FAILS(Error, "PE " + std::to_string(pes() - 1) + " holds another",
                std::move(atomic).into_unsafe());
  }
  atomic.batch_add({0, 1}, 1).detach();  // NOLINT(bugprone-use-after-move): it was left as it was
  auto unsafe = std::move(atomic).into_unsafe();
  const int* const data = unsafe.local_data().data();
  auto global = std::move(unsafe).into_local_lock().into_global_lock();
  global.add(1, 1).detach();
  const auto done = std::move(global).into_atomic().into_read_only();
  CHECK(done.local_data().data() == data);
  const auto first_two = [](const ReadOnlyArray<int>& there) { return there.to_vector(); };
  CHECK(world().exec_am_pe(next_pe(), first_two, done.sub_array(0, 2)).get() ==
        std::vector(2, 2 * static_cast<int>(pes())));
}

TEST_CASE("members that ask for different arrays all get an error") {
  CHECK_FAILS(Error, "add up to " + std::to_string(pes()),
              UnsafeArray<int>(world(), 99, Distribution::irregular(1)));
  if (pes() == 1) return;
  CHECK_FAILS(CollectiveMismatch, "size of",
              UnsafeArray<int>(world(), me(), Distribution::irregular(0)));
  CHECK_FAILS(CollectiveMismatch, "distributions",
              UnsafeArray<int>(world(), 9, Distribution::block_cyclic(2 + me())));
}

TEST_SUITE_END();
