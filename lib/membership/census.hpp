#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/bootstrap/bootstrap.hpp"
#include "lib/membership/peer_info.hpp"

namespace lamellar::detail {

/// What follows for one PE from the others on its machine.
struct Placement {
  std::uint64_t threads = 0;
  std::uint64_t cpus = 0;
  bool is_oversubscribed = false;
  std::uint64_t pes_per_cpu = 1;
  std::uint64_t pes_on_kernel = 0;
  bool is_first_on_kernel = false;
  /// It is the first on its kernel that has several workers and shares a CPU between workers.
  bool has_too_many_workers = false;
  std::uint32_t host = 0;
  /// That of the host's first PE. That one gets the others' too, in order.
  std::vector<std::string> tokens;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(threads, cpus, is_oversubscribed, pes_per_cpu, pes_on_kernel, is_first_on_kernel,
            has_too_many_workers, host, tokens);
  }
};

/// What a PE learns of the job at start-up.
struct Census {
  HostLayout layout;
  Placement own;
  std::uint64_t least_budget_per_worker;  ///< Of any PE.
  bool all_may_pin;
  std::string first_host_name;
  std::string second_host_name;  ///< Empty if there is one host.
};

/// Collective. No PE reads more than about √P values. Throws on every PE if they run different
/// programs, or differ in a setting that they must share.
Census take_census(Bootstrap& bootstrap, const PeerInfo& own);

}  // namespace lamellar::detail
