#include <doctest/doctest.h>

#include <lamellar/error.hpp>

#include "tests/simulator/job.hpp"

using namespace lamellar;
using namespace lamellar::detail;

TEST_CASE("a step from too far ahead is an error, and a late one is dropped") {
  SimulatedJob job(HostLayout::in_blocks(2, 1), 1, {});
  const auto deliver = [&](std::uint32_t number) {
    const Step step(Signature{}, number);
    Reader in(std::as_bytes(std::span(&step, 1)));
    job.pes[0]->collectives.on_message(1, in);
  };
  CHECK_THROWS_WITH_AS(deliver(1U << 23), doctest::Contains("PE 1 has started over 8388608"),
                       Error);
  CHECK_NOTHROW(deliver(~0U));
}
