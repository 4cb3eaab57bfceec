#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <lamellar/config.hpp>

#include "lib/bootstrap/bootstrap.hpp"

namespace lamellar::detail {

/// What a PE tells the others at start-up.
struct PeerInfo {
  std::string host;
  std::string kernel;               ///< The same for PEs that share CPUs.
  std::string place;                ///< The same for PEs that can share memory.
  std::vector<std::uint16_t> cpus;  ///< The CPUs that the PE may run on.
  std::uint64_t threads = 0;        ///< 0 where it wants its share of them.
  std::uint64_t program = 0;
  std::vector<std::string> settings;  ///< The settings that all PEs must share.
  std::string token;                  ///< Random; a host's first PE names its sockets by it.

  template <class Archive>
  void serialize(Archive& archive) {
    archive(host, kernel, place, cpus, threads, program, settings, token);
  }
};

/// Collective. Every PE's PeerInfo, by rank. Throws on every PE if they run different programs, or
/// differ in a setting that they must share.
std::vector<PeerInfo> exchange_peer_info(Bootstrap& bootstrap, const Config& config,
                                         const std::string& token);

/// The PEs that have the same `field` as `pe`, in order.
std::vector<Pe> pes_alike(std::span<const PeerInfo> peers, Pe pe, std::string PeerInfo::* field);

/// How the PEs of one host share its CPUs.
class CpuShares {
 public:
  CpuShares(std::span<const PeerInfo> peers, std::span<const Pe> pes);

  /// What the PE asked for, or else its CPUs, each divided among the PEs that may run on it.
  [[nodiscard]] std::size_t threads(const PeerInfo& info) const;

  /// Whether more than one worker falls on any CPU of the PE.
  [[nodiscard]] bool oversubscribed(const PeerInfo& info) const;

 private:
  std::vector<std::size_t> sharers_;  // by CPU
  std::vector<double> load_;          // by CPU, in workers
};

}  // namespace lamellar::detail
