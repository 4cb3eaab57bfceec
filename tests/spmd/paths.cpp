#include <unistd.h>

#include <array>
#include <string>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool has_network() {
  return world().config().backend == "ucx" || world().config().backend == "libfabric";
}

bool is_far(Pe pe) {
  return has_network() && (world().config().disable_on_node_shmem ||
                           world().exec_am_pe(pe, host_name).get() != host_name());
}

}  // namespace

TEST_SUITE_BEGIN("paths");

TEST_CASE("a large message is fetched over the network exactly when its sender is far") {
  constexpr std::size_t size = 300'000;
  for (Pe sender = 0; sender < pes(); ++sender) {
    const bool far = is_far(sender);
    world().quiesce();
    const Stats before = world().stats();
    world().barrier();
    if (me() == sender) world().post_all([](const std::string&) {}, std::string(size, 'x'));
    world().quiesce();
    const Stats after = world().stats();
    CHECK((after.network_transfer_bytes - before.network_transfer_bytes) / size == (far ? 1 : 0));
    CHECK(after.gets > before.gets);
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
