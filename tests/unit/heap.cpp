#include "lib/memory/heap.hpp"

#include <algorithm>
#include <list>

#include <lamellar/error.hpp>

#include "lib/memory/numa.hpp"
#include "lib/memory/resource_limits.hpp"
#include "tests/harness/property.hpp"
#include "tests/harness/temporary_directory.hpp"

using namespace lamellar::detail;

namespace {

constexpr std::size_t pool_size = std::size_t{1} << 20;

bool holds_only(const HeapBlock& block, std::byte value) {
  return std::ranges::all_of(std::span(block.data(), block.size()),
                             [=](std::byte each) { return each == value; });
}

}  // namespace

TEST_CASE("heap blocks come zeroed, never overlap, and join again when freed") {
  check_property([](const std::vector<std::pair<std::uint16_t, bool>>& steps) {
    const auto heap = std::make_shared<Heap>(pool_size, Heap::Growth::dynamic);
    std::list<HeapBlock> blocks;
    for (const auto& [size, free_one] : steps) {
      if (free_one && !blocks.empty()) {
        blocks.erase(std::next(blocks.begin(), static_cast<std::ptrdiff_t>(size % blocks.size())));
      }
      const HeapBlock& block = blocks.emplace_back(heap->allocate(size));
      RC_ASSERT(block.size() >= size && holds_only(block, std::byte{0}));
      RC_ASSERT(heap->address(block.place()) == block.data());
      std::fill_n(block.data(), block.size(), std::byte{1});
    }
    for (const HeapBlock& block : blocks) RC_ASSERT(holds_only(block, std::byte{1}));
    blocks.clear();
    const Heap::Usage empty = heap->usage();
    const HeapBlock whole = heap->allocate(pool_size);
    RC_ASSERT(empty.used == 0U && heap->usage().pools == empty.pools);
  });
}

TEST_CASE("a fixed heap refuses what a dynamic one adds a pool for") {
  const auto fixed = std::make_shared<Heap>(pool_size, Heap::Growth::fixed);
  CHECK_THROWS_WITH_AS(fixed->allocate(pool_size + 1), doctest::Contains("LAMELLAR_HEAP_SIZE"),
                       lamellar::OutOfMemory);
  const auto dynamic = std::make_shared<Heap>(pool_size, Heap::Growth::dynamic);
  CHECK(dynamic->allocate(pool_size + 1).size() > pool_size);
  CHECK(dynamic->usage().pools == 2);
}

TEST_CASE("what one PE has allocated and not touched counts against the others of its host") {
  const UniqueFd file = HostUsage::create(2);
  const auto first =
      std::make_shared<Heap>(pool_size, Heap::Growth::dynamic, HostUsage(file, 2, 0));
  const auto second =
      std::make_shared<Heap>(pool_size, Heap::Growth::dynamic, HostUsage(file, 2, 1));
  const std::size_t most = std::ranges::min(memory_room(), {}, &MemoryRoom::bytes).bytes / 4 * 3;
  {
    const HeapBlock block = first->allocate(most);
    CHECK_THROWS_WITH_AS(second->allocate(most), doctest::Contains("the host's PEs"),
                         lamellar::OutOfMemory);
  }
  CHECK(second->allocate(most).size() >= most);
}

TEST_CASE("a PE's NUMA node is the one that has all its CPUs") {
  const TemporaryDirectory root;
  using Cpus = std::vector<std::uint16_t>;
  CHECK(!numa_node_of(Cpus{0}, root.path()));
  root.write("sys/devices/system/node/online", "0,2\n");
  root.write("sys/devices/system/node/node0/cpulist", "0-3,8-11\n");
  root.write("sys/devices/system/node/node2/cpulist", "4,5-7\n");
  CHECK(numa_node_of(Cpus{3, 8, 11}, root.path()) == 0U);
  CHECK(numa_node_of(Cpus{4, 7}, root.path()) == 2U);
  CHECK(!numa_node_of(Cpus{3, 4}, root.path()));
}

TEST_CASE("the CPU quota is the lowest of any enclosing cgroup, in either version") {
  const TemporaryDirectory root;
  const auto cpus = [&] { return cpu_quota(root.path()).value_or(CpuQuota()).cpus; };
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  CHECK(cpus() == 0);
  root.write("sys/fs/cgroup/job/cpu.max", "450000 100000\n");
  CHECK(cpus() == 4.5);
  root.write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/job\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  root.write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "50000\n");
  CHECK(cpus() == 2);
}

TEST_CASE("memory is limited by the host and by each enclosing cgroup") {
  const TemporaryDirectory root;
  const auto memory_headroom = [](const std::filesystem::path& at) {
    return std::ranges::min(memory_room("self", at), {}, &MemoryRoom::bytes).bytes;
  };
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
  CHECK(memory_headroom(root.path()) == 8000 * 1024);
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/step/memory.current", "1000\n");
  root.write("sys/fs/cgroup/job/memory.max", "5000\n");
  root.write("sys/fs/cgroup/job/memory.current", "2000\n");
  CHECK(memory_headroom(root.path()) == 3000);
}
