#include "tools/run/placement.hpp"

#include <hwloc.h>

#include <cstdlib>
#include <memory>

#include "lib/support/posix.hpp"

namespace lamellar::run {
namespace {

using detail::checked;
using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

/// What lies inside this process's own CPU mask.
Topology load_topology() {
  // Plug-ins only find devices, and loading them takes longer than starting the job.
  const char* const plugins = "HWLOC_PLUGINS_PATH";
  const bool is_the_users = std::getenv(plugins) != nullptr;
  setenv(plugins, "", 0);
  hwloc_topology_t raw = nullptr;
  checked(hwloc_topology_init(&raw), "read the CPU layout");
  if (!is_the_users) unsetenv(plugins);
  Topology topology(raw, hwloc_topology_destroy);
  checked(hwloc_topology_load(raw), "read the CPU layout");
  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> mask(hwloc_bitmap_alloc(),
                                                                           hwloc_bitmap_free);
  checked(hwloc_get_cpubind(raw, mask.get(), HWLOC_CPUBIND_PROCESS), "read the CPU mask");
  checked(hwloc_topology_restrict(raw, mask.get(), 0), "read the CPU layout");
  return topology;
}

}  // namespace

std::vector<CpuList> place_pes(std::size_t pes, std::optional<std::size_t> threads) {
  const Topology topology = load_topology();
  for (const hwloc_obj_type_t unit : {HWLOC_OBJ_CORE, HWLOC_OBJ_PU}) {
    const auto units =
        static_cast<std::size_t>(std::max(hwloc_get_nbobjs_by_type(topology.get(), unit), 0));
    const std::size_t share = units / pes;
    if (share < threads.value_or(1)) continue;
    std::vector<CpuList> placement(pes);
    for (std::size_t pe = 0; pe < pes; ++pe) {
      for (std::size_t i = 0; i < threads.value_or(share); ++i) {
        const hwloc_const_cpuset_t cpus =
            hwloc_get_obj_by_type(topology.get(), unit, static_cast<unsigned>(pe * share + i))
                ->cpuset;
        for (int cpu = hwloc_bitmap_first(cpus); cpu >= 0; cpu = hwloc_bitmap_next(cpus, cpu)) {
          placement[pe].push_back(static_cast<unsigned>(cpu));
        }
      }
    }
    return placement;
  }
  return {};
}

}  // namespace lamellar::run
