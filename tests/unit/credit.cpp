#include <doctest/doctest.h>

#include "tests/simulator/job.hpp"

using namespace lamellar;
using namespace lamellar::detail;

TEST_CASE("a PE that lets go of its own brake wakes its senders, with no word from a peer") {
  SimulatedJob job(HostLayout::in_blocks(2, 1), 1, {});
  BufferPool pool(*job.heap, job.network.endpoints[0], 0);
  const auto queue = make_command_queue(job.network.endpoints[0], pool, 0, 2, {});
  const Budget budget(1 << 20);
  Credit credit(budget, *queue, nullptr, 0);

  credit.note_deferred_follow_ups(true);
  REQUIRE(credit.congested(1, Lane::follow_up));
  Credit::WaitingSender sender{{}, 1, Lane::follow_up};
  credit.add(sender);
  credit.note_deferred_follow_ups(false);
  CHECK(sender.waiter.woken());
}
