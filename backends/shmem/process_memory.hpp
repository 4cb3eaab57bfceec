#pragma once

#include <sys/types.h>

#include <vector>

#include "backends/lamella.hpp"
#include "lib/bootstrap/host_star.hpp"

namespace lamellar::detail {

/// The private memory of a host's PEs, which the kernel copies between if it lets them trace each
/// other. Yama and some containers do not.
class ProcessMemory {
 public:
  /// Collective over the star's members.
  explicit ProcessMemory(HostStar& star);

  /// Whether every member may copy to and from every other.
  [[nodiscard]] bool is_open() const noexcept { return is_open_; }

  void copy(Transfer::Direction direction, PrivateBytes bytes) const;

 private:
  [[nodiscard]] ssize_t copy_some(Transfer::Direction direction, const PrivateBytes& bytes) const;

  std::vector<pid_t> pids_;  // by PE
  bool is_open_ = false;
};

}  // namespace lamellar::detail
