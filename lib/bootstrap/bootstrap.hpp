#pragma once

#include <span>
#include <string>
#include <vector>

#include <lamellar/detail/support/deadline.hpp>
#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/pe.hpp>

namespace lamellar::detail {

/// Tells a process which PE it is, and lets the PEs swap addresses before they have a network.
class Bootstrap {
 public:
  Bootstrap(const Bootstrap&) = delete;
  Bootstrap& operator=(const Bootstrap&) = delete;
  virtual ~Bootstrap() = default;

  [[nodiscard]] Pe my_pe() const noexcept { return my_pe_; }
  [[nodiscard]] std::size_t num_pes() const noexcept { return num_pes_; }

  /// Collective. Every PE's bytes, by rank. Throws Error after the start-up timeout.
  virtual std::vector<std::string> all_gather(const std::string& bytes) = 0;

  /// Collective. Gathers what `make` gives, or throws on every PE the first Error that it threw.
  std::vector<std::string> all_gather_or_throw(FunctionRef<std::string()> make);

  /// A name of PE 0's host that all PEs are known to reach; empty if there is none.
  [[nodiscard]] virtual std::string reachable_host() const { return {}; }

 protected:
  Bootstrap(Pe my_pe, std::size_t num_pes) : my_pe_(my_pe), num_pes_(num_pes) {}

 private:
  Pe my_pe_;
  std::size_t num_pes_;
};

/// "PE 3 did not arrive within 60 s (LAMELLAR_STARTUP_TIMEOUT)", for any number of PEs.
std::string describe_missing(std::span<const Pe> missing, Seconds timeout);

}  // namespace lamellar::detail
