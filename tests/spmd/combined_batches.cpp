// Batches with many more indices than their array has elements.
#include <algorithm>
#include <array>
#include <random>
#include <thread>
#include <vector>

#include "tests/harness/arrays.hpp"

using namespace lamellar;

namespace {

constexpr std::size_t length = 200'003;  // enough for three tasks

/// None is a multiple of three.
template <class Index>
std::vector<Index> with_gaps(std::size_t seed, std::size_t bound) {
  std::mt19937_64 random(seed);
  std::vector<Index> indices(length);
  for (Index& index : indices)
    index = static_cast<Index>(random() % (bound / 3) * 3 + 1 + random() % 2);
  return indices;
}

template <class T, class Index>
void check_against_a_table(Distribution distribution) {
  const AtomicArray<T> whole(world(), 200, distribution);
  const auto array = whole.sub_array(50, 170);
  const auto up = static_cast<T>(0x7123'4567'89ab'cdef);
  const auto down = static_cast<T>(-3);
  Future<void> added = array.batch_add(with_gaps<Index>(me(), array.size()), up);
  array.batch_sub(with_gaps<Index>(100, array.size()), down).get();
  added.get();
  world().barrier();

  std::vector<T> expected(whole.size());
  const auto taken = with_gaps<Index>(100, array.size());
  for (Pe pe = 0; pe < pes(); ++pe) {
    for (const Index index : with_gaps<Index>(pe, array.size()))
      expected[50 + index] = op::add(expected[50 + index], up);
    for (const Index index : taken) expected[50 + index] = op::sub(expected[50 + index], down);
  }
  CHECK((whole.to_vector().get() == expected));
  CHECK(std::ranges::equal(array.batch_load(taken).get(), taken, {}, {},
                           [&](Index index) { return expected[50 + index]; }));
}

}  // namespace

TEST_SUITE_BEGIN("combined_batches");

TEST_CASE("repeated indices agree with a serial table for each width of integer") {
  const std::vector<Distribution> distributions = distributions_of(200);
  check_against_a_table<std::int8_t, std::uint64_t>(distributions[0]);
  check_against_a_table<std::uint16_t, std::uint8_t>(distributions[1]);
  check_against_a_table<std::int32_t, std::int16_t>(distributions[2]);
  check_against_a_table<std::int64_t, std::int32_t>(distributions[3]);
}

TEST_CASE("repeated indices are sent once for each task") {
  const AtomicArray<std::uint64_t> array(world(), 300, Distribution::cyclic);
  const auto indices = with_gaps<std::size_t>(me(), array.size());
  world().quiesce();
  const std::uint64_t before = world().stats().bytes_sent;
  world().barrier();
  array.batch_add(indices, 1).get();
  static_cast<void>(array.batch_load(indices).get());
  world().quiesce();
  CHECK(world().stats().bytes_sent - before < length / 2);
}

TEST_CASE("repeated indices may come from a thread of the program's") {
  const AtomicArray<std::uint64_t> array(world(), 300, Distribution::cyclic);
  const auto indices = with_gaps<std::size_t>(me(), array.size());
  std::vector<std::uint64_t> seen;
  std::thread([&] {
    array.batch_add(indices, 1).get();
    seen = array.batch_load(indices).get();
  }).join();
  CHECK((seen.size() == length && std::ranges::min(seen) != 0));
  world().barrier();
  CHECK(array.sum().get() == length * pes());
}

TEST_CASE("repeated additions of reals are rounded one by one") {
  const AtomicArray<float> array(world(), 1);
  if (me() != 0) return;
  array.store(0, 0x1p24F).get();
  array.batch_add(std::vector(length, 0), 1.0F).get();
  CHECK(array.load(0).get() == 0x1p24F);
}

TEST_CASE("a load of repeated indices has read them when it returns") {
  using Triple = std::array<std::uint8_t, 3>;
  const auto value_at = [](std::size_t index) {
    return Triple{static_cast<std::uint8_t>(index), static_cast<std::uint8_t>(index >> 8), 7};
  };
  std::vector<Triple> own(me() == 0 ? 999 : 0);
  for (std::size_t index = 0; index < own.size(); ++index) own[index] = value_at(index);
  const auto array = ReadOnlyArray<Triple>::from_local(world(), own, Distribution::cyclic);
  std::vector<std::size_t> indices = with_gaps<std::size_t>(me(), array.size());
  Future<std::vector<Triple>> loaded = array.batch_load(indices);
  std::ranges::fill(indices, 0);
  CHECK(std::ranges::equal(loaded.get(), with_gaps<std::size_t>(me(), array.size()), {}, {},
                           value_at));
}

TEST_CASE("the largest array whose repeats are combined takes a list of several stretches") {
  const AtomicArray<std::uint16_t> array(world(), 65'535);
  if (me() != 0) return;
  static constexpr std::uint16_t repeats = 100;
  std::vector<std::uint16_t> indices(repeats * array.size());
  for (std::size_t i = 0; i < indices.size(); ++i) indices[i] = i % array.size();
  array.put(0, std::span(indices).first(array.size())).get();
  CHECK((array.batch_load(indices).get() == indices));
  array.batch_sub(indices, 1).get();
  CHECK(std::ranges::equal(array.to_vector().get(), std::span(indices).first(array.size()), {},
                           [](std::uint16_t value) { return op::add(value, repeats); }));
  indices.back() = 65'535;
  CHECK_FAILS(Error, "65535", array.batch_add(indices, 1));
}

TEST_CASE("a bad index among repeated ones throws and changes nothing") {
  const UnsafeArray<int> array(world(), 30);
  std::vector<int> target(length, -1);
  for (const std::size_t position : {std::size_t{0}, length / 2, length - 1}) {
    for (const long bad : {30L, 65'537L, -1L}) {
      std::vector<long> indices = with_gaps<long>(me(), array.size());
      indices[position] = bad;
      CHECK_FAILS(Error, std::to_string(bad), array.batch_add(indices, 1));
      CHECK_FAILS(Error, std::to_string(bad), array.batch_load_into(indices, target));
    }
  }
  CHECK_FAILS(Error, "index 0", array.sub_array(3, 3).batch_add(std::vector(length, 0), 1));
  world().quiesce();
  CHECK(array.sum().get() == 0);
  CHECK((target == std::vector(length, -1)));
}
