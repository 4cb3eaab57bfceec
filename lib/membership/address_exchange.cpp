#include "lib/membership/address_exchange.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/bootstrap/interfaces.hpp"
#include "lib/messaging/code_table.hpp"
#include "lib/support/bytes.hpp"
#include "lib/support/cpu_mask.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/posix.hpp"
#include "lib/support/settings.hpp"

namespace lamellar::detail {
namespace {

/// Allows for the rounding in a sum of fractions.
constexpr double slack = 1e-6;

PeerInfo own_peer_info(const Config& config, const std::string& token) {
  PeerInfo info{
      host_name(), {}, {}, allowed_cpus(), config.threads, program_id(), job_wide_settings(config),
      token};
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> info.kernel)) info.kernel = info.host;
  // Memory is handed over through an abstract socket, which stays in its network namespace.
  std::error_code ignored;
  info.place = info.host + info.kernel +
               std::filesystem::read_symlink("/proc/self/ns/net", ignored).string();
  return info;
}

void require_alike(const PeerInfo& first, const PeerInfo& other, Pe pe, bool reports) {
  if (other.program != first.program) {
    throw_on_all<Error>(fmt::format("PE {} runs another executable or lamellar library than PE 0; "
                                    "every PE must run the same build",
                                    pe),
                        reports);
  }
  const auto [ours, theirs] = std::ranges::mismatch(first.settings, other.settings);
  if (ours != first.settings.end()) {
    throw_on_all<ConfigError>(
        fmt::format("PE 0 has {} but PE {} has {}; every PE must have the same", *ours, pe,
                    *theirs),
        reports);
  }
}

}  // namespace

std::vector<PeerInfo> exchange_peer_info(Bootstrap& bootstrap, const Config& config,
                                         const std::string& token) {
  std::vector<PeerInfo> peers;
  for (const std::string& bytes : bootstrap.all_gather(to_bytes(own_peer_info(config, token)))) {
    peers.push_back(from_bytes<PeerInfo>(bytes));
    require_alike(peers.front(), peers.back(), peers.size() - 1, bootstrap.my_pe() == 0);
  }
  return peers;
}

std::vector<Pe> pes_alike(std::span<const PeerInfo> peers, Pe pe, std::string PeerInfo::* field) {
  std::vector<Pe> pes;
  for (Pe other = 0; other < peers.size(); ++other) {
    if (peers[other].*field == peers[pe].*field) pes.push_back(other);
  }
  return pes;
}

CpuShares::CpuShares(std::span<const PeerInfo> peers, std::span<const Pe> pes)
    : sharers_(most_cpus), load_(most_cpus) {
  for (const Pe pe : pes) {
    for (const std::uint16_t cpu : peers[pe].cpus) ++sharers_[cpu];
  }
  for (const Pe pe : pes) {
    const PeerInfo& info = peers[pe];
    const double each = static_cast<double>(threads(info)) / static_cast<double>(info.cpus.size());
    for (const std::uint16_t cpu : info.cpus) load_[cpu] += each;
  }
}

std::size_t CpuShares::threads(const PeerInfo& info) const {
  if (info.threads != 0) return info.threads;
  double share = slack;
  for (const std::uint16_t cpu : info.cpus) share += 1.0 / static_cast<double>(sharers_[cpu]);
  return std::max<std::size_t>(static_cast<std::size_t>(share), 1);
}

bool CpuShares::oversubscribed(const PeerInfo& info) const {
  return std::ranges::any_of(info.cpus,
                             [this](std::uint16_t cpu) { return load_[cpu] > 1 + slack; });
}

}  // namespace lamellar::detail
