#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <lamellar/pe.hpp>

namespace lamellar::detail {

/// Which PEs share a host. A host is named by its first PE.
class HostLayout {
 public:
  /// Takes the host of each PE.
  explicit HostLayout(std::vector<std::uint32_t> host_of);

  /// Hosts of `per_host` PEs in a row; the last may have fewer.
  static HostLayout in_blocks(std::size_t num_pes, std::size_t per_host);

  [[nodiscard]] std::size_t num_pes() const noexcept { return host_of_.size(); }
  [[nodiscard]] Pe host_of(Pe pe) const noexcept { return host_of_[pe]; }

  // These are in order.
  [[nodiscard]] std::span<const Pe> all_pes() const noexcept { return all_pes_; }
  [[nodiscard]] std::span<const std::uint32_t> hosts() const noexcept { return hosts_; }
  [[nodiscard]] std::vector<Pe> pes_on_host_of(Pe pe) const;

 private:
  std::vector<std::uint32_t> host_of_;
  std::vector<std::uint32_t> hosts_;
  std::vector<Pe> all_pes_;
};

/// The least number whose square is at least `number`.
std::size_t ceil_sqrt(std::size_t number) noexcept;

}  // namespace lamellar::detail
