#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace lamellar::run {

/// The operating system's numbers of the CPUs that one PE may run on.
using CpuList = std::vector<unsigned>;

/// Divides the CPUs that this process may use among `pes` PEs, by whole cores where there are
/// enough and else by hardware threads. Each gets `threads` of them, or an equal share, on one NUMA
/// domain where that wastes few. Empty when they do not fit.
std::vector<CpuList> place_pes(std::size_t pes, std::optional<std::size_t> threads);

}  // namespace lamellar::run
