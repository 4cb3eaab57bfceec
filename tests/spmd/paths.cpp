#include <string>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

TEST_SUITE_BEGIN("paths");

TEST_CASE("a large message moves over the network exactly when its sender is far") {
  constexpr std::size_t size = 300'000;
  for (Pe sender = 0; sender < pes(); ++sender) {
    const bool far = is_far(sender);
    const std::size_t far_from_sender = world().all_reduce(std::size_t{far}, op::sum);
    world().quiesce();
    const Stats before = world().stats();
    world().barrier();
    if (me() == sender) world().post_all([](const std::string&) {}, std::string(size, 'x'));
    world().quiesce();
    const Stats after = world().stats();
    // With GET each receiver moves its own copy, and with PUT the sender moves them all.
    const bool puts = world().config().cmd_queue.starts_with("put");
    const std::uint64_t moved =
        (after.network_transfer_bytes - before.network_transfer_bytes) / size;
    CHECK(moved == (!puts ? std::size_t{far} : me() == sender ? far_from_sender : 0));
    CHECK(after.gets - before.gets == (puts ? 0 : 1));
    CHECK(after.puts - before.puts == (puts && me() == sender ? pes() : 0));
    world().barrier();
  }
}

TEST_CASE("commands take only the paths that the settings choose") {
  bool any_far = false;
  for (Pe pe = 0; pe < pes(); ++pe) any_far |= is_far(pe);
  world().exec_am_all([] {}).get();
  const bool shares_memory = world().config().backend != "local" && !is_far(me());
  CHECK((world().stats().network_commands > 0) == any_far);
  CHECK((world().stats().shmem_commands > 0) == shares_memory);
}

TEST_SUITE_END();
