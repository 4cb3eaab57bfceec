// Large collectives, on a host that may refuse copies between processes.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <iostream>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using scenario::require;

/// As a container's filter would.
void refuse_call(unsigned number) {
  std::array<sock_filter, 4> filter{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                     {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, number},
                                     {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
                                     {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog program{filter.size(), filter.data()};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
          "a filter is installed");
}

// What PE 1 is refused. Prints how the data went.
SCENARIO(large_collectives) {
  if (Config().pe_id == 1 && arguments.at(0) != "nothing")
    refuse_call(arguments.at(0) == "read" ? SYS_process_vm_readv : SYS_process_vm_writev);
  const World world;
  std::vector<std::size_t> values(300'000, world.my_pe() + 1);
  world.broadcast_in_place(values, 1);
  world.all_reduce_in_place(values, op::sum);
  require(std::ranges::count(values, 2 * world.num_pes()) == std::ssize(values), "the sums");
  const bool staged = world.stats(Stats::Of::job).announcements != 0;
  if (world.my_pe() == 0) std::cout << (staged ? "through buffers" : "direct") << '\n';
}

SCENARIO(reduction_with_full_heap) {
  const World world;
  std::vector<OneSidedMemoryRegion<char>> hoard;
  try {
    while (world.my_pe() == 1) hoard.emplace_back(world, 100'000);
  } catch (const OutOfMemory&) {
    hoard.resize(hoard.size() - 4);  // room for one of its two buffers
  }
  std::vector<std::size_t> values(300'000, 1);
  // So often that a leak would fill the others' heaps too.
  for (int attempt = 0; attempt < 30; ++attempt) {
    try {
      static_cast<void>(world.reduce_scatter(values, op::sum));
    } catch (const Error& error) {
      std::puts(error.what());
    }
  }
  hoard.clear();
  world.quiesce();
  std::ranges::fill(values, 1);
  world.all_reduce_in_place(values, op::sum);
  require(std::ranges::count(values, world.num_pes()) == std::ssize(values), "the sums");
}

}  // namespace
