#include <algorithm>
#include <complex>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

constexpr std::array distributions{Distribution::block, Distribution::cyclic};

std::vector<std::size_t> random_indices(std::size_t seed, std::size_t count, std::size_t bound) {
  std::mt19937_64 random(seed);
  std::vector<std::size_t> indices(count);
  for (std::size_t& index : indices) index = random() % bound;
  return indices;
}

/// Cereal would refuse this `save`, but an array has no need to ask it.
struct Printable {
  int number;
  template <class Stream>
  void save(Stream& stream) {
    stream << number;
  }
};

}  // namespace

TEST_SUITE_BEGIN("arrays");

// Under guards the repeats of an index are not combined, so the narrowest offsets are sent too.
TEST_CASE_TEMPLATE("batches agree with a serial table for each width of offset", Table,
                   AtomicArray<std::uint32_t>, LocalLockArray<std::uint32_t>) {
  constexpr std::size_t count = 140'000;
  for (const Distribution distribution : distributions) {
    for (const std::size_t size :
         {256 * pes(), 256 * pes() + 1, 65'536 * pes(), 65'536 * pes() + 1}) {
      const Table array(world(), size, distribution);
      std::vector<std::uint32_t> values(count);
      std::iota(values.begin(), values.end(), 0);
      const auto indices_of = [&](Pe pe) {
        auto indices = random_indices(pe, count, size);
        for (Pe each = 0; each < pes(); ++each) indices[each] = size - 1 - each;
        return indices;
      };
      Future<void> ones = array.batch_add(indices_of(me()), 1);
      array.batch_add(indices_of(me()), values).get();
      ones.get();
      world().barrier();

      std::vector<std::uint32_t> expected(size);
      for (Pe pe = 0; pe < pes(); ++pe) {
        const auto indices = indices_of(pe);
        for (std::size_t i = 0; i < count; ++i) expected[indices[i]] += 1 + values[i];
      }
      const auto probes = indices_of(next_pe());
      array.batch_load_into(probes, values).get();
      CHECK(std::ranges::equal(values, probes, {}, {},
                               [&](std::size_t index) { return expected[index]; }));
      CHECK(array.sum().get() ==
            std::accumulate(expected.begin(), expected.end(), std::uint64_t{0}));
    }
  }
}

TEST_CASE("a batch that tasks apply stripe by stripe loses no update beside other operations") {
  constexpr std::size_t count = 400'000;
  const AtomicArray<std::uint64_t> array(world(), 140'001 * pes(), Distribution::cyclic);
  const auto indices_of = [&](Pe pe) { return random_indices(pe, count, array.size()); };
  const auto indices = indices_of(me());
  Future<void> beside = world().spawn([&] {
    for (std::size_t i = 0; i < count; i += 8) array.post(op::add, indices[i], 1);
    return array.batch_add(indices, 1);
  });
  array.batch_add(indices, indices).get();
  beside.get();
  world().quiesce();

  std::vector<std::uint64_t> expected(array.size());
  for (Pe pe = 0; pe < pes(); ++pe) {
    std::size_t i = 0;
    for (const std::size_t index : indices_of(pe))
      expected[index] += index + (i++ % 8 == 0 ? 2 : 1);
  }
  CHECK(std::ranges::equal(array.batch_load(indices).get(), indices, {}, {},
                           [&](std::size_t index) { return expected[index]; }));
}

TEST_CASE("indices and values may be spelled in many ways") {
  const AtomicArray<std::int8_t> array(world(), 300, Distribution::cyclic);
  if (me() == 0) {
    array.batch_add({0, 0, 1}, 1).get();
    array.batch_add({std::size_t{2}, 3}, {-5, 6}).get();
    array.batch_add(std::vector<std::uint8_t>{255}, std::array{7L}).get();
    array.batch_add(std::vector<short>(1000, 4), 0).get();
    array.batch_add(299, std::vector{100, 100}).get();
    array.batch_add(std::vector<int>(), 1).get();
  }
  world().barrier();
  CHECK((array.batch_load({0, 1, 2, 3, 255, 299}).get() ==
         std::vector<std::int8_t>{2, 1, -5, 6, 7, -56}));
  CHECK(array.sum().get() == -45);
}

TEST_CASE("elements may be of any trivially copyable type") {
  using Complex = std::complex<double>;
  const AtomicArray<Complex> waves(world(), 5);
  waves.batch_add({4, 4}, Complex(1, -2)).get();
  const AtomicArray<bool> flags(world(), pes());
  flags.local_data()[0].store(me() == 0);
  world().barrier();
  CHECK(waves.sum().get() == Complex(2, -4) * static_cast<double>(pes()));
  CHECK((flags.batch_load({pes() - 1, Pe{0}}).get() == std::vector{pes() == 1, true}));

  const AtomicArray<const Pe*> addresses(world(), pes());
  const Pe own = me();
  addresses.store(next_pe(), &own).get();
  CHECK(addresses.load(next_pe()).get() == &own);
  const AtomicArray<Printable> cells(world(), pes());
  cells.store(next_pe(), Printable{5}).get();
  CHECK(cells.load(next_pe()).get().number == 5);
  using Row = std::array<Pe, 1000>;
  const AtomicArray<Row> rows(world(), pes());
  rows.store(next_pe(), Row{7, own}).get();
  CHECK((rows.swap(next_pe(), Row{}).get() == Row{7, own}));
}

TEST_CASE("a bad batch throws and changes nothing") {
  const AtomicArray<std::uint8_t> array(world(), 100);
  std::vector<long> late(50'000, 5);
  late.back() = 100;
  std::vector<std::uint8_t> two(2);
  CHECK_FAILS(Error, "index 100 is out of range: the array has 100", array.batch_add(late, 1));
  CHECK_FAILS(Error, "index -1 is out of range", array.batch_load({3, -1}));
  CHECK_FAILS(Error, "18446744073709551615", array.batch_load({~std::size_t{0}}));
  CHECK_FAILS(Error, "3 indices but 2 values", array.batch_add({1, 2, 3}, two));
  CHECK_FAILS(Error, "1 indices but 2 values", array.batch_load_into({1}, two));
  CHECK_FAILS(Error, "does not fit", array.batch_add({1}, 256));
  CHECK_FAILS(Error, "out of range", array.owner(100));
  CHECK_FAILS(Error, "out of range", array.global_index(array.local_size()));
  CHECK_FAILS(Error, "out of range", AtomicArray<int>(world(), 0).batch_load({0}));
  world().quiesce();
  CHECK(array.sum().get() == 0);
}

TEST_CASE("detaching a load into the caller's memory waits for it") {
  const AtomicArray<int> array(world(), pes());
  array.local_data()[0].store(7);
  world().barrier();
  std::array<int, 1> target{};
  array.batch_load_into({next_pe()}, target).detach();
  CHECK(target[0] == 7);
}

TEST_CASE("an array that cannot be made throws on every PE, and storage comes back") {
  CHECK_FAILS(OutOfMemory, "cannot allocate", AtomicArray<double>(world(), std::size_t{1} << 50));
  CHECK_FAILS(OutOfMemory, "cannot allocate", AtomicArray<double>(world(), ~std::size_t{0}));
  if (pes() > 1) {
    CHECK_FAILS(CollectiveMismatch, "size of", AtomicArray<int>(world(), me() == 0 ? 5 : 6));
    CHECK_FAILS(CollectiveMismatch, "distributions",
                AtomicArray<int>(world(), 5, distributions[me() == 0 ? 0 : 1]));
  }
  constexpr std::size_t per_pe = std::size_t{8} << 20;
  const std::uint64_t before = world().stats().heap_used;
  {
    const AtomicArray<char> array(world(), per_pe * pes());
    CHECK(world().stats().heap_used > before + per_pe / 2);
  }
  world().quiesce();
  CHECK(world().stats().heap_used < before + per_pe / 2);
}

TEST_SUITE_END();
