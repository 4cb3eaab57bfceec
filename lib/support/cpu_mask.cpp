#include "lib/support/cpu_mask.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <set>

#include "lib/support/posix.hpp"

// Null unless the program is linked with OpenMP.
extern "C" {
[[gnu::weak]] int omp_get_num_places();
[[gnu::weak]] int omp_get_num_procs();
[[gnu::weak]] int omp_get_place_num_procs(int place);
[[gnu::weak]] void omp_get_place_proc_ids(int place, int* ids);
}

namespace lamellar::detail {
namespace {

using CpuMask = std::array<cpu_set_t, most_cpus / CPU_SETSIZE>;

int bind_to(const auto& cpus) {
  CpuMask mask{};
  for (const auto cpu : cpus) CPU_SET_S(static_cast<std::size_t>(cpu), sizeof mask, mask.data());
  return sched_setaffinity(0, sizeof mask, mask.data());
}

bool openmp_may_bind() {
  // Asked first, as any call makes LLVM's OpenMP start up.
  constexpr std::array names{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  return omp_get_num_places != nullptr &&
         std::ranges::any_of(names, [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

std::vector<std::uint16_t> allowed_cpus() {
  CpuMask mask{};
  checked(sched_getaffinity(0, sizeof mask, mask.data()), "read the CPU mask");
  std::vector<std::uint16_t> cpus;
  for (std::uint16_t cpu = 0; cpu < most_cpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<std::uint16_t> read_cpu_list(const std::filesystem::path& path) {
  std::vector<std::uint16_t> cpus;
  std::ifstream file(path);
  for (std::size_t first = 0; file >> first;) {
    std::size_t last = first;
    if (file.get() == '-') (file >> last).ignore();
    for (; first <= last && first < most_cpus; ++first)
      cpus.push_back(static_cast<std::uint16_t>(first));
  }
  return cpus;
}

AllOpenMpPlaces::AllOpenMpPlaces() {
  if (!openmp_may_bind()) return;
  std::set<int> cpus;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(static_cast<std::size_t>(omp_get_place_num_procs(place)));
    omp_get_place_proc_ids(place, ids.data());
    cpus.insert(ids.begin(), ids.end());
  }
  if (cpus.empty()) return;
  bound_to_ = allowed_cpus();
  cpus.insert(bound_to_->begin(), bound_to_->end());
  checked(bind_to(cpus), "give the runtime's threads the CPUs of OpenMP's places");
  cpus_left_out_ =
      std::max(static_cast<std::size_t>(omp_get_num_procs()), cpus.size()) - cpus.size();
}

AllOpenMpPlaces::~AllOpenMpPlaces() {
  if (bound_to_) bind_to(*bound_to_);
}

}  // namespace lamellar::detail
