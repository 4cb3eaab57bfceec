#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "backends/lamella.hpp"
#include "lib/bootstrap/host_star.hpp"

namespace lamellar::detail {

/// The private memory of a host's PEs, which the kernel copies between if it lets them trace each
/// other. Yama and some containers do not.
class ProcessMemory final : public RemoteCopier {
 public:
  ProcessMemory();
  ProcessMemory(const ProcessMemory&) = delete;
  ProcessMemory& operator=(const ProcessMemory&) = delete;

  /// What the other members need to find this PE's memory.
  [[nodiscard]] std::string_view probe() const noexcept;

  /// Collective over the star's members, with the probe of each.
  void try_to_open(HostStar& star, std::span<const Packet> probes);

  /// Whether every member may copy to and from every other.
  [[nodiscard]] bool is_open() const noexcept { return is_open_; }

  void copy(Transfer::Direction direction, const PrivateBytes& all) const override;

 private:
  /// In another PID namespace a number names some other process, which will not hold the mark.
  struct Probe {
    std::uint64_t pid;
    std::uintptr_t address;
    std::array<std::uint32_t, 4> mark;
  };

  [[nodiscard]] ssize_t copy_some(Transfer::Direction direction, const PrivateBytes& bytes) const;

  Probe own_{};
  std::vector<pid_t> pids_;  // by PE
  bool is_open_ = false;
};

}  // namespace lamellar::detail
