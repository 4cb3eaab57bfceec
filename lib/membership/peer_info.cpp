#include "lib/membership/peer_info.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include <lamellar/version.hpp>

#include "backends/cards.hpp"
#include "lib/bootstrap/interfaces.hpp"
#include "lib/messaging/code_table.hpp"
#include "lib/support/cpu_mask.hpp"
#include "lib/support/settings.hpp"

namespace lamellar::detail {
namespace {

/// Allows for the rounding in a sum of fractions.
constexpr double slack = 1e-6;

}  // namespace

PeerInfo PeerInfo::of_this_process(Pe pe, const Config& config, const std::string& token) {
  const std::string backend = config.backend.empty() ? compiled_default_backend() : config.backend;
  PeerInfo info{.pe = pe,
                .host = host_name(),
                .kernel = {},
                .place = {},
                .cpus = allowed_cpus(),
                .quota = cpu_quota().value_or(CpuQuota()),
                .threads = config.threads,
                .buffer_budget = config.buffer_budget,
                .may_pin = (backend != "ucx" && backend != "libfabric") || may_pin_freely(),
                .program = program_id(),
                .settings = job_wide_settings(config),
                .token = token};
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> info.kernel)) info.kernel = info.host;
  // Memory is handed over through an abstract socket, which stays in its network namespace.
  std::error_code ignored;
  info.place = info.host + info.kernel +
               std::filesystem::read_symlink("/proc/self/ns/net", ignored).string();
  return info;
}

CpuShares::CpuShares(std::span<const PeerInfo> peers) : sharers_(most_cpus), load_(most_cpus) {
  for (const PeerInfo& info : peers) {
    for (const std::uint16_t cpu : info.cpus) ++sharers_[cpu];
    ++cgroups_[info.quota.cgroup].pes;
  }
  for (const PeerInfo& info : peers) {
    const double each = static_cast<double>(threads(info)) / static_cast<double>(info.cpus.size());
    for (const std::uint16_t cpu : info.cpus) load_[cpu] += each;
    cgroups_[info.quota.cgroup].workers += threads(info);
  }
}

double CpuShares::share(const PeerInfo& info) const {
  double share = 0;
  for (const std::uint16_t cpu : info.cpus) share += 1.0 / static_cast<double>(sharers_[cpu]);
  return share;
}

std::size_t CpuShares::threads(const PeerInfo& info) const {
  if (info.threads != 0) return info.threads;
  double cpus = share(info);
  if (info.quota.cpus != 0) {
    const auto pes = static_cast<double>(cgroups_.at(info.quota.cgroup).pes);
    cpus = std::min(cpus, info.quota.cpus / pes);
  }
  return std::max<std::size_t>(static_cast<std::size_t>(cpus + slack), 1);
}

std::size_t CpuShares::pes_per_cpu(const PeerInfo& info) const {
  return std::max<std::size_t>(static_cast<std::size_t>(1 / share(info) + slack), 1);
}

bool CpuShares::oversubscribed(const PeerInfo& info) const {
  const auto workers = static_cast<double>(cgroups_.at(info.quota.cgroup).workers);
  if (info.quota.cpus != 0 && workers > info.quota.cpus + slack) return true;
  return std::ranges::any_of(info.cpus,
                             [this](std::uint16_t cpu) { return load_[cpu] > 1 + slack; });
}

}  // namespace lamellar::detail
