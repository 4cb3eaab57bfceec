#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <string>

#include <doctest/doctest.h>

#include <lamellar/detail/memory/page_collapser.hpp>

#include "lib/support/posix.hpp"

using namespace lamellar::detail;

namespace {

/// Those of shared memory that this process has mapped.
std::size_t count_huge_pages() {
  std::ifstream rollup("/proc/self/smaps_rollup");
  for (std::string word; rollup >> word && word != "ShmemPmdMapped:";) {
  }
  std::size_t kibibytes = 0;
  rollup >> kibibytes;
  return kibibytes * 1024 / huge_page_size;
}

}  // namespace

TEST_CASE("pages that are used collapse into huge ones, and untouched ones stay free") {
  const UniqueFd file = make_memory_file("test");
  grow_memory_file(file.get(), 6 * huge_page_size);
  const Mapping mapping(file.get(), page_size(), 6 * huge_page_size - page_size());
  std::byte* const first = mapping.data() + huge_page_size - page_size();
  REQUIRE(reinterpret_cast<std::uintptr_t>(first) % huge_page_size == 0);
  const std::span used(first, 3 * huge_page_size);
  std::ranges::fill(used, std::byte{7});
  first[3 * huge_page_size] = std::byte{1};
  struct stat before{};
  fstat(file.get(), &before);
  // One is collapsed by hand, to learn whether this kernel can.
  constexpr int collapse = 25;
  const bool can_collapse =
      madvise(first, huge_page_size, collapse) == 0 && count_huge_pages() == 1;

  PageCollapser collapser;
  collapser.watch({mapping.data(), mapping.size()});
  SUBCASE("in batches") {
    for (int i = 0; i < 40; ++i) collapser.count_accesses(PageCollapser::accesses_per_page / 4);
  }
  SUBCASE("one access at a time, in turn with other memory") {
    PageCollapser other;
    other.watch({first + 4 * huge_page_size, huge_page_size});
    for (std::size_t i = 0; i < 10 * PageCollapser::accesses_per_page; ++i) {
      collapser.count_accesses(1);
      other.count_accesses(1);
    }
  }
  if (can_collapse) CHECK(count_huge_pages() == 3);
  CHECK(std::ranges::count(used, std::byte{7}) == std::ssize(used));
  struct stat after{};
  fstat(file.get(), &after);
  CHECK(after.st_blocks == before.st_blocks);
}
