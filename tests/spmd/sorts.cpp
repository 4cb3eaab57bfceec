// The collectives that take an array as a sequence, against the standard algorithms. All members
// draw the same numbers.
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <random>
#include <span>

#include "tests/harness/arrays.hpp"

using namespace lamellar;

namespace {

using Keys = std::vector<std::int64_t>;

struct Weighed {
  bool operator==(const Weighed&) const = default;

  std::int32_t group;
  std::uint32_t origin;
  double weight;
};

struct Coded {
  bool operator==(const Coded&) const = default;

  unsigned char code[3];
  unsigned char origin;
};

/// It can be taken apart as a tuple can, and has an order of its own.
struct Descending {
  bool operator<(const Descending& other) const { return other.number < number; }

  std::int32_t number;
};

/// Spread widely, few, equal, ascending or descending.
Keys draw_keys(std::mt19937_64& random, std::size_t size) {
  const std::uint64_t shape = random() % 5;
  Keys keys(size);
  for (std::int64_t& key : keys) key = static_cast<std::int64_t>(random());
  for (std::int64_t& key : keys) key = shape == 1 ? key % 3 : shape == 2 ? 7 : key;
  if (shape >= 3) std::ranges::sort(keys);
  if (shape == 4) std::ranges::reverse(keys);
  return keys;
}

template <class Array>
Array array_of(const Team& team, const std::vector<typename Array::value_type>& values,
               Distribution distribution = Distribution::block) {
  return Array::from_local(team, std::span(values).first(team.my_pe() == 0 ? values.size() : 0),
                           distribution);
}

/// Has `change(sub-array, its part of the model)` do the same to both, for each distribution.
template <class Array, class Make, class Change>
void check_against_model(Make make, Change change) {
  std::mt19937_64 random(pes());
  on_teams([&](const Team& team) {
    for (const std::size_t size : {0U, 2U, 300U}) {
      for (const Distribution distribution : distributions_of(size, team)) {
        std::vector<typename Array::value_type> model;
        for (const std::int64_t key : draw_keys(random, size))
          model.push_back(make(key, model.size()));
        const auto array = array_of<Array>(team, model, distribution);
        const std::size_t begin = random() % 2 * (random() % (size / 2 + 1));
        const std::size_t end = size - random() % 2 * (random() % (size / 2 + 1));
        change(array.sub_array(begin, end), std::span(model).subspan(begin, end - begin));
        CHECK((array.to_vector().get() == model));
      }
    }
  });
}

std::int64_t as_drawn(std::int64_t key, std::size_t /*index*/) { return key; }

Weighed weighed_of(std::int64_t key, std::size_t index) {
  return {static_cast<std::int32_t>(key % 5), static_cast<std::uint32_t>(index),
          static_cast<double>(key >> 60)};
}

template <class T, class Key>
void sort_stably(std::span<T> values, Key key) {
  std::multimap<decltype(key(values[0])), T> sorted;
  for (const T& value : values) sorted.emplace(key(value), value);
  std::ranges::copy(sorted | std::views::values, values.begin());
}

template <class Key>
void check_sort_by(Key key) {
  check_against_model<LocalLockArray<Weighed>>(weighed_of,
                                               [&](const auto& array, std::span<Weighed> model) {
                                                 array.sort_by(key);
                                                 sort_stably(model, key);
                                               });
}

template <class T>
void check_special_reals() {
  using Limits = std::numeric_limits<T>;
  const std::vector<T> numbers{-Limits::infinity(), -1, -Limits::denorm_min(), 0, 2,
                               Limits::infinity()};
  std::vector<T> values;
  for (std::size_t i = 0; i < 400; ++i) {
    values.push_back(i % 8 < 6 ? numbers[i % 8]
                               : std::copysign(Limits::quiet_NaN(), values[i - 3]));
  }
  const auto array = array_of<UnsafeArray<T>>(world(), values);
  CHECK(array.argsort().load(300).get() == 6);
  CHECK(array.unique_counts().counts.to_vector().get() ==
        std::vector<std::size_t>{50, 50, 50, 50, 50, 50, 100});
  array.sort();
  const std::vector<T> sorted = array.to_vector().get();
  for (std::size_t i = 0; i < 400; ++i)
    CHECK((i < 300 ? sorted[i] == numbers[i / 50] : std::isnan(sorted[i])));
}

}  // namespace

template <>
struct std::tuple_size<Descending> : std::integral_constant<std::size_t, 1> {};

TEST_SUITE_BEGIN("sorts");

TEST_CASE_TEMPLATE("many keys of 64 bits are sorted, whatever lies outside a sample's range", T,
                   std::int64_t, std::uint64_t) {
  std::mt19937_64 random(pes());
  for (const unsigned shift : {0U, 30U, 56U}) {
    if (me() != shift % pes()) continue;
    std::vector<T> keys((1 << 18) + 5);
    for (T& key : keys) key = static_cast<T>(random()) >> (random() % 5000 == 0 ? 0 : shift);
    keys[1] = std::numeric_limits<T>::min();
    keys[2] = std::numeric_limits<T>::max();
    std::vector<T> expected = keys;
    std::ranges::sort(expected);
    // A CPU that has AVX-512 takes both ways.
    for (const std::int64_t disabled : {0LL, HWY_AVX3 | HWY_AVX3_DL}) {
      std::vector<T> sorted = keys;
      std::vector<T> scratch(keys.size());
      hwy::DisableTargets(disabled);
      detail::OrderingBy<T, detail::OwnKey>({}).sort(
          std::as_writable_bytes(std::span(sorted)),
          std::as_writable_bytes(std::span(scratch)).data());
      const std::size_t target = hwy::GetChosenTarget().GetIndex();
      hwy::GetChosenTarget().Update(hwy::SupportedTargets());
      CHECK(target == hwy::GetChosenTarget().GetIndex());
      hwy::DisableTargets(0);
      CHECK((sorted == expected));
    }
  }
}

TEST_CASE("sort agrees with std::sort") {
  check_against_model<UnsafeArray<std::int64_t>>(as_drawn, [](const auto& array, auto model) {
    array.sort();
    std::ranges::sort(model);
  });
}

TEST_CASE("sort_by is stable, for keys of numbers and for any other") {
  check_sort_by([](const Weighed& each) { return std::pair(-each.weight, each.group); });
  check_sort_by([](const Weighed& each) { return std::to_string(each.group); });
  check_sort_by([](const Weighed& each) { return Descending{each.group}; });
  CHECK(Hash<Descending>{}({1}) != Hash<Descending>{}({2}));
}

TEST_CASE("sort_by compares the elements of a key that is a plain array") {
  const auto make = [](std::int64_t key, std::size_t index) {
    const auto byte = [](auto number) { return static_cast<unsigned char>(number); };
    return Coded{{byte(key % 3), byte(key >> 62), byte(key >> 8 & 3)}, byte(index)};
  };
  check_against_model<UnsafeArray<Coded>>(make, [](const auto& array, std::span<Coded> model) {
    array.sort_by(&Coded::code);
    sort_stably(model, [](const Coded& each) { return std::to_array(each.code); });
  });
}

TEST_CASE("sort_by keeps the order of zeros that are their own keys") {
  std::mt19937_64 random(1);
  std::vector<double> zeros(1000);
  for (double& zero : zeros) zero = random() % 2 == 0 ? 0.0 : -0.0;
  const auto array = array_of<UnsafeArray<double>>(world(), zeros);
  array.sort_by(std::identity());
  const auto sign = [](double zero) { return std::signbit(zero); };
  CHECK(std::ranges::equal(array.to_vector().get(), zeros, {}, sign, sign));
}

TEST_CASE("argsort and unique_counts agree with a multimap, and change nothing") {
  check_against_model<ReadOnlyArray<std::int64_t>>(as_drawn, [](const auto& array, auto model) {
    std::vector<std::size_t> order(model.size());
    std::iota(order.begin(), order.end(), 0);
    sort_stably(std::span(order), [&](std::size_t i) { return model[i]; });
    CHECK(array.argsort().to_vector().get() == order);

    std::map<std::int64_t, std::size_t> expected;
    for (const std::int64_t key : model) ++expected[key];
    const auto [values, counts] = array.unique_counts();
    CHECK(std::ranges::equal(values.to_vector().get(), expected | std::views::keys));
    CHECK(std::ranges::equal(counts.to_vector().get(), expected | std::views::values));
  });
}

TEST_CASE("scans keep the order of an operation that does not commute") {
  // x -> factor * x + term, in the two halves of a word
  const auto then = [](std::uint64_t f, std::uint64_t g) {
    return (f >> 32) * (g >> 32) << 32 | static_cast<std::uint32_t>(f * (g >> 32) + g);
  };
  const auto make = [](std::int64_t key, std::size_t i) {
    return (key + i) | std::uint64_t{1} << 32;
  };
  check_against_model<GlobalLockArray<std::uint64_t>>(make, [&](const auto& array, auto model) {
    array.inclusive_scan(then);
    std::partial_sum(model.begin(), model.end(), model.begin(), then);
    array.exclusive_scan(then, 5ULL << 32);
    std::uint64_t sum = 5ULL << 32;
    for (std::uint64_t& each : model) each = std::exchange(sum, then(sum, each));
  });
}

TEST_CASE("arrays of several chunks for each worker are sorted and scanned") {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 2; ++trial) {
    Keys model = draw_keys(random, 70'000 * std::min<std::size_t>(pes() + 1, 4));
    const auto array =
        array_of<AtomicArray<std::int64_t>>(world(), model, distributions_of(model.size())[trial]);
    const auto low_bits = [](std::int64_t key) { return key & 1023; };
    array.sort_by(low_bits);
    const Keys by_low_bits = array.to_vector().get();
    CHECK(std::ranges::is_sorted(by_low_bits, {}, low_bits));
    const auto is_zero = [&](std::int64_t key) { return low_bits(key) == 0; };
    CHECK(std::ranges::equal(by_low_bits | std::views::filter(is_zero),
                             model | std::views::filter(is_zero)));
    array.sort();
    array.inclusive_scan(op::bit_xor);
    std::ranges::sort(model);
    std::partial_sum(model.begin(), model.end(), model.begin(), std::bit_xor());
    CHECK((array.to_vector().get() == model));
  }
}

TEST_CASE("NaNs go last, and count as one value") {
  check_special_reals<float>();
  check_special_reals<double>();
}

TEST_CASE("a sort waits for posts, and one whose key throws fails on all and loses nothing") {
  const AtomicArray<std::int64_t> array(world(), 100, Distribution::cyclic);
  for (std::size_t i = me(); i < 100; i += pes()) array.post(op::store, 99 - i, i);
  const auto refusing = [](std::int64_t key) { return key != 42 ? key : throw Error("not 42"); };
  CHECK_FAILS(Error, "", array.sort_by(refusing));
  CHECK_FAILS(Error, "", array.sort_by([&](std::int64_t) { return array.load(0).get(); }));
  CHECK_FAILS(Error, "task", world().spawn([&] { array.sort(); }).get());
  array.sort();
  CHECK(std::ranges::equal(array.to_vector().get(), std::views::iota(0, 100)));

  if (pes() > 1)
    CHECK_FAILS(CollectiveMismatch, "sub-arrays", array.sub_array(me(), me() + 9).sort());

  const LocalLockArray<Weighed> locked(world(), 10);
  const auto guard = locked.read_local_data();
  CHECK_FAILS(Error, "guard", locked.sort_by(&Weighed::group));
}

TEST_SUITE_END();
