#include "lib/memory/numa.hpp"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>

#include "lib/support/cpu_mask.hpp"

namespace lamellar::detail {

std::optional<unsigned> numa_node_of(std::span<const std::uint16_t> cpus,
                                     const std::filesystem::path& root) {
  const std::filesystem::path nodes = root / "sys/devices/system/node";
  for (const std::uint16_t node : read_cpu_list(nodes / "online")) {
    const auto own = read_cpu_list(nodes / ("node" + std::to_string(node)) / "cpulist");
    if (std::ranges::includes(own, cpus)) return node;
  }
  return std::nullopt;
}

// A container may refuse both calls, and the pages then go where they are first touched.
void prefer_numa_node(std::span<std::byte> pages, unsigned node) noexcept {
  constexpr unsigned most_nodes = 1024;
  int policy = 0;
  if (node >= most_nodes || syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0) != 0 ||
      policy != MPOL_DEFAULT)
    return;
  std::array<std::uint64_t, most_nodes / 64> mask{};
  mask[node / 64] = std::uint64_t{1} << node % 64;
  syscall(SYS_mbind, pages.data(), pages.size(), MPOL_PREFERRED, mask.data(), most_nodes + 1, 0);
}

}  // namespace lamellar::detail
