#include <atomic>
#include <cfenv>
#include <cmath>
#include <complex>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

/// The mode by which arithmetic really rounds, if the C library's answer agrees with it.
int rounding() {
  const volatile float one = 1;
  const volatile float little = 1e-10F;
  const int seen = one + little > 1 ? FE_UPWARD : one - little < 1 ? FE_DOWNWARD : FE_TONEAREST;
  return seen == std::fegetround() ? seen : -1;
}

}  // namespace

TEST_SUITE_BEGIN("floating_point");

TEST_CASE("a loop's sum is as accurate as the array's, on any layout and schedule") {
  // Added one after another, they would be a hundredth too many.
  constexpr std::size_t size = 1'000'000;
  const double exact = size * double{0.1F};
  for (const Distribution layout :
       {Distribution::block, Distribution::cyclic, Distribution::block_cyclic(3)}) {
    const UnsafeArray<float> tenths(world(), size, layout);
    tenths.fill(0.1F);
    const double direct_error = std::abs(tenths.sum().get() - exact);
    CHECK(direct_error < 1e-4 * exact);
    const auto check = [&](double sum) { CHECK(std::abs(sum - exact) <= direct_error); };
    check(tenths.dist_iter().sum());
    check(tenths.dist_iter().with_schedule(Schedule::chunk(40)).sum());
    check(tenths.dist_iter().reduce(op::add).value_or(0));
    check(tenths.dist_iter().map([](float x) { return std::complex(x, x); }).sum().imag());
    check(world().all_reduce(double{tenths.local_iter().sum()}, op::sum));
    world().barrier();
  }
}

TEST_CASE("a key that is not equal to itself is refused at the call") {
  const HashMap<double, int> map(world());
  const double nan = std::nan("");
  const auto touch = [](int& /*value*/) {};
  CHECK_FAILS(Error, "NaN", map.insert_or_assign(nan, 1));
  CHECK_FAILS(Error, "NaN", map.post_visit(nan, touch));
  CHECK_FAILS(Error, "NaN", map.visit_if_present(nan, touch));
  CHECK_FAILS(Error, "NaN", map.erase(nan));
  CHECK_FAILS(Error, "NaN", map.batch_find({1.0, nan}));
  const HashMap<std::pair<int, std::vector<float>>, int> nested(world());
  CHECK_FAILS(Error, "NaN", nested.post_visit({1, {2.0F, std::nanf("")}}, touch));
  for (const double key : {0.0, -0.0, HUGE_VAL}) map.post_visit(key, touch);
  CHECK((map.size() == 2 && nested.size() == 0));
}

TEST_CASE("a task starts in its spawner's mode, and a loop's body in its caller's") {
  const auto spoils = [] { return std::pair{rounding(), std::fesetround(FE_DOWNWARD)}.first; };
  for (const int mode : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    std::vector<Future<int>> tasks;
    for (int i = 0; i < 50; ++i) tasks.push_back(world().spawn(spoils));
    tasks.push_back(world().exec_am_pe(next_pe(), [] {}).then(spoils));
    std::atomic<int> strays{0};
    world().parallel_for(0, 2000, [&](int) { strays += rounding() != mode ? 1 : 0; });
    world().parallel_for(0, 20, [&](int) { spoils(); });
    const int after_loop = rounding();
    std::fesetround(FE_TONEAREST);
    CHECK(when_all(std::move(tasks)).get() == std::vector(51, mode));
    CHECK((strays == 0 && after_loop == mode));
  }
}

TEST_CASE("a handler starts in the World's mode, whatever the one before it or main has set") {
  static std::atomic<int> strays{0};
  static constexpr auto spoils = [] {
    strays += rounding() != FE_TONEAREST ? 1 : 0;
    std::fesetround(FE_DOWNWARD);
  };
  const HashMap<int, int> map(world());
  const AtomicArray<float> array(world(), pes());
  array.fill(1);
  std::fesetround(FE_UPWARD);
  AmGroup any(world());
  auto typed = typed_am_group(world(), spoils);
  for (int i = 0; i < 100; ++i) world().post(next_pe(), spoils);
  for (int i = 0; i < 100; ++i) map.post_visit(i, [](int&) { spoils(); });
  for (int i = 0; i < 5; ++i) {
    any.add_am_pe(next_pe(), spoils);
    typed.add_am_pe(next_pe());
  }
  any.exec().get();
  typed.exec().get();
  array.add_range(0, std::vector(pes(), 1e-10F)).get();
  for (const Pe pe : {me(), next_pe()}) array.add(pe, 1e-10F).get();
  world().quiesce();
  const int own = rounding();
  std::fesetround(FE_TONEAREST);
  CHECK((strays == 0 && own == FE_UPWARD));
  CHECK(array.to_vector().get() == std::vector(pes(), 1.0F));
}

TEST_SUITE_END();
