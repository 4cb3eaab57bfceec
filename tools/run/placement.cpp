#include "tools/run/placement.hpp"

#include <hwloc.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <span>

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

using Units = std::vector<hwloc_const_cpuset_t>;

/// The cores or hardware threads of each NUMA domain that has any.
std::vector<Units> units_by_domain(hwloc_topology_t topology, hwloc_obj_type_t type) {
  std::map<int, Units> domains;  // by their first node, as one may have several kinds of memory
  for (hwloc_obj_t unit = nullptr;
       (unit = hwloc_get_next_obj_by_type(topology, type, unit)) != nullptr;)
    domains[hwloc_bitmap_first(unit->nodeset)].push_back(unit->cpuset);
  std::vector<Units> units;
  for (auto& [node, own] : domains) units.push_back(std::move(own));
  return units;
}

/// Deals the PEs evenly among the domains, with equal shares. Empty if the shares are too small.
std::vector<CpuList> deal(std::span<const Units> domains, std::size_t pes,
                          std::optional<std::size_t> threads) {
  const auto first_in = [&](std::size_t domain) {
    return (domain * pes + domains.size() - 1) / domains.size();
  };
  const std::size_t share = std::ranges::min(domains, {}, &Units::size).size() / first_in(1);
  if (share < threads.value_or(1)) return {};
  std::vector<CpuList> placement(pes);
  for (std::size_t pe = 0; pe < pes; ++pe) {
    const std::size_t domain = pe * domains.size() / pes;
    for (const hwloc_const_cpuset_t cpus :
         std::span(domains[domain])
             .subspan((pe - first_in(domain)) * share, threads.value_or(share))) {
      for (int cpu = hwloc_bitmap_first(cpus); cpu >= 0; cpu = hwloc_bitmap_next(cpus, cpu))
        placement[pe].push_back(static_cast<unsigned>(cpu));
    }
  }
  return placement;
}

}  // namespace

std::vector<CpuList> place_pes(std::size_t pes, std::optional<std::size_t> threads) {
  const Topology topology = load_topology();
  for (const hwloc_obj_type_t type : {HWLOC_OBJ_CORE, HWLOC_OBJ_PU}) {
    const std::vector<Units> domains = units_by_domain(topology.get(), type);
    Units all;
    for (const Units& units : domains) all.insert(all.end(), units.begin(), units.end());
    const std::vector<CpuList> across = deal({&all, 1}, pes, threads);
    if (across.empty()) continue;
    // A PE keeps to one domain, unless that costs it over a quarter of its CPUs.
    const std::vector<CpuList> within = deal(domains, pes, threads);
    return !within.empty() && 4 * within[0].size() >= 3 * across[0].size() ? within : across;
  }
  return {};
}

}  // namespace lamellar::run
