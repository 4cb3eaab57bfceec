#include "lib/messaging/joined.hpp"

#include <stdexcept>

#include <doctest/doctest.h>

namespace lamellar::detail {
namespace {

TEST_CASE("a start that throws is reported only once its earlier parts have finished") {
  Joined* parts = nullptr;
  Future<void> joined = join_parts([&](Joined& started) {
    parts = &started;
    started.add_part();
    throw std::runtime_error("no room");
  });
  CHECK_FALSE(joined.ready());
  parts->finish_part();
  REQUIRE(joined.ready());
  CHECK_THROWS_WITH(joined.get(), "no room");
}

}  // namespace
}  // namespace lamellar::detail
