#include "lib/memory/heap.hpp"

#include <algorithm>
#include <list>

#include <lamellar/error.hpp>

#include "lib/memory/memory_limits.hpp"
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

TEST_CASE("memory headroom is the least that the host and any enclosing cgroup leave") {
  const TemporaryDirectory root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
  CHECK(memory_headroom(root.path()) == 8000 * 1024);
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/step/memory.current", "1000\n");
  root.write("sys/fs/cgroup/job/memory.max", "5000\n");
  root.write("sys/fs/cgroup/job/memory.current", "2000\n");
  CHECK(memory_headroom(root.path()) == 3000);
}
