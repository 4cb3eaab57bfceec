#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <lamellar/config.hpp>

#include "lib/memory/resource_limits.hpp"

namespace lamellar::detail {

/// What a PE says of itself at start-up.
struct PeerInfo {
  Pe pe = 0;
  std::string host;
  std::string kernel;               ///< The same for PEs that share CPUs.
  std::string place;                ///< The same for PEs that can share memory.
  std::vector<std::uint16_t> cpus;  ///< The CPUs that the PE may run on.
  CpuQuota quota;                   ///< With no CPUs where there is none.
  std::uint64_t threads = 0;        ///< 0 where it wants its share of them.
  std::uint64_t buffer_budget = 0;
  bool may_pin = true;  ///< See `may_pin_freely`. Only the networks ask.
  std::uint64_t program = 0;
  std::vector<std::string> settings;  ///< The settings that all PEs must share.
  std::string token;                  ///< Random; a host's first PE names its sockets by it.

  static PeerInfo of_this_process(Pe pe, const Config& config, const std::string& token);

  template <class Archive>
  void serialize(Archive& archive) {
    archive(pe, host, kernel, place, cpus, quota, threads, buffer_budget, may_pin, program,
            settings, token);
  }
};

/// How the PEs of one kernel share its CPUs.
class CpuShares {
 public:
  explicit CpuShares(std::span<const PeerInfo> peers);

  /// What the PE asked for, or else its CPUs, each divided among the PEs that may run on it, but
  /// no more than its share of a cgroup's quota.
  [[nodiscard]] std::size_t threads(const PeerInfo& info) const;

  /// Whether more than one worker falls on any CPU of the PE, or of its quota.
  [[nodiscard]] bool oversubscribed(const PeerInfo& info) const;

  /// How many PEs take turns on each of its CPUs, rounded down; at least 1.
  [[nodiscard]] std::size_t pes_per_cpu(const PeerInfo& info) const;

 private:
  /// Its CPUs, each divided among the PEs that may run on it.
  [[nodiscard]] double share(const PeerInfo& info) const;

  struct Cgroup {
    std::size_t pes = 0;
    std::size_t workers = 0;
  };

  std::map<std::uint64_t, Cgroup> cgroups_;
  std::vector<std::size_t> sharers_;  // by CPU
  std::vector<double> load_;          // by CPU, in workers
};

}  // namespace lamellar::detail
