#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <functional>

#include "backends/lamella.hpp"
#include "lib/bootstrap/host_star.hpp"

namespace lamellar::detail {

/// The private memory of a host's PEs, which the kernel copies between if it lets them trace each
/// other. Some containers do not, nor does Yama from its scope 2.
class ProcessMemory final : public RemoteCopier {
 public:
  /// In another PID namespace a number names some other process, which will not hold the mark.
  struct Probe {
    pid_t pid;
    std::uintptr_t address;
    std::array<std::uint64_t, 2> mark;
    bool was_refused;  ///< By the next member.
  };

  /// Collective over the star's members. `probe_of` gives each one's place in shared memory.
  ProcessMemory(HostStar& star, std::function<Probe&(Pe)> probe_of);
  ProcessMemory(const ProcessMemory&) = delete;
  ProcessMemory& operator=(const ProcessMemory&) = delete;

  /// Whether the members may copy to and from each other.
  [[nodiscard]] bool is_open() const noexcept { return is_open_; }

  void copy(Transfer::Direction direction, const PrivateBytes& all) const override;

 private:
  bool all_reach_the_next(HostStar& star);
  void admit_job_as_tracers(HostStar& star) const;
  [[nodiscard]] bool reaches(Pe pe) const;
  [[nodiscard]] ssize_t copy_some(Transfer::Direction direction, const PrivateBytes& bytes) const;

  const std::function<Probe&(Pe)> probe_of_;
  std::array<std::uint64_t, 2> mark_{random_bits(), random_bits()};
  bool is_open_ = false;
};

}  // namespace lamellar::detail
