// Large collectives, on a host that may refuse copies between processes.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <iostream>
#include <span>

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

using Octets = std::vector<std::uint8_t>;

/// Of all PEs' inputs in a row.
std::uint8_t octet_at(std::size_t place) { return static_cast<std::uint8_t>(place % 251); }

std::span<const std::uint8_t> own_input(const World& world, std::size_t size, int protection) {
  void* const memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "there is memory");
  const std::span input(static_cast<std::uint8_t*>(memory), size);
  for (std::size_t i = 0; i < size; ++i) input[i] = octet_at(world.my_pe() * size + i);
  require(mprotect(memory, size, protection) == 0, "it is protected");
  return input;
}

void print_way(const World& world) {
  const bool staged = world.stats(Stats::Of::job).announcements != 0;
  if (world.my_pe() == 0) std::cout << (staged ? "through buffers" : "direct") << '\n';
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
  print_way(world);
}

// Takes the size of a block, and any of "read-only" and "rooted". Prints how the data went.
SCENARIO(large_exchanges) {
  const World world;
  const std::size_t block = std::stoul(arguments.at(0));
  const std::size_t pes = world.num_pes();
  const auto has = [&](const char* word) { return std::ranges::count(arguments, word) != 0; };
  const std::span input =
      own_input(world, block * pes, PROT_READ | (has("read-only") ? 0 : PROT_WRITE));
  const auto require_blocks_at = [&](std::size_t place, const Octets& all) {
    bool are_right = all.size() == input.size();
    for (std::size_t i = 0; i < all.size(); ++i)
      are_right &= all[i] == octet_at(i / block * input.size() + place + i % block);
    require(are_right, "the blocks");
  };
  require_blocks_at(world.my_pe() * block,
                    world.all_to_allv(input, std::vector(pes, block)).values);
  require_blocks_at(0, world.all_gatherv(input.first(block)));
  if (has("rooted")) {
    const Octets back = world.gatherv(world.scatter(input, 1), 1);
    require(world.my_pe() != 1 || std::ranges::equal(back, input), "scatter and gatherv");
    require(world.reduce_scatter(Octets(input.size(), 1), op::sum) ==
                Octets(block, static_cast<std::uint8_t>(pes)),
            "reduce_scatter");
  }
  print_way(world);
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
