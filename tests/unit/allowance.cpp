#include "executor/allowance.hpp"

#include <thread>

#include <doctest/doctest.h>

TEST_CASE("a limit on slow work gives way ever later, though some of that work finishes") {
  using namespace lamellar::detail;
  using namespace std::chrono_literals;
  Allowance allowance(10);
  REQUIRE(allowance.is_spent(10));
  std::this_thread::sleep_until(allowance.patience());
  REQUIRE(!allowance.is_spent(10));
  allowance.note_slow_progress(19);
  const Deadline before = Clock::now();
  REQUIRE(allowance.is_spent(20));
  CHECK(allowance.patience() - before > 29ms);
  allowance.note_slow_progress(9);
  CHECK(!allowance.has_grown());
}

TEST_CASE("a limit grows by the step that it is given, and what is left of that can be withdrawn") {
  lamellar::detail::Allowance allowance(10);
  REQUIRE(allowance.is_spent(10, 50));
  std::this_thread::sleep_until(allowance.patience());
  REQUIRE(!allowance.is_spent(10, 50));
  CHECK(!allowance.is_spent(59));
  allowance.stop_at(30);
  CHECK(!allowance.is_spent(29));
  CHECK(allowance.is_spent(30));
}
