#pragma once

#include <rdma/fabric.h>

#include <cstddef>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/network.hpp"

// Chooses among libfabric's providers and domains.
namespace lamellar::detail::fabric {

struct FreeInfo {
  void operator()(fi_info* info) const noexcept { fi_freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

/// Throws ConfigError, listing what there is, if nothing fits.
Info choose_provider(const NetworkOptions& options);

/// "provider on domain", for each that has what the lamella needs.
std::vector<std::string> list_providers();

std::string describe(const fi_info& info);

/// What a provider does, whatever it claims.
struct Traits {
  /// Lower is better.
  int rank;
  /// Its queue's descriptor tells of arrivals while nobody polls.
  bool wakes_sleeper;
  /// With FI_DELIVERY_COMPLETE, a write that has completed is visible at its target.
  bool completes_on_delivery;
  /// The bytes of commands that may have been sent and not completed.
  std::size_t most_sending = std::numeric_limits<std::size_t>::max();
  /// The same for transfers, which also go in pieces of at most this size.
  std::size_t most_transferring = std::numeric_limits<std::size_t>::max();
};

/// For a name such as "verbs;ofi_rxm".
Traits traits_of(std::string_view provider);

/// Throws Error for a negative result.
void check(ssize_t result, std::string_view action);

}  // namespace lamellar::detail::fabric
