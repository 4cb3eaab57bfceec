#pragma once

#include <optional>
#include <span>
#include <vector>

#include <lamellar/config.hpp>

#include "lib/membership/address_exchange.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {

/// A PE's sockets in a tree of all PEs: each joins the first PE of its host by a Unix socket, and
/// those join PE 0 by TCP.
struct LivenessTree {
  struct Link {
    Pe pe = 0;
    UniqueFd socket;
  };

  std::optional<Link> parent;
  std::vector<Link> children;
  std::vector<Pe> first_on_host;  ///< For every PE.
  UniqueFd report_token;          ///< See ReportToken.
};

/// Collective. Throws Error after the start-up timeout.
LivenessTree grow_liveness_tree(const Config& config, Bootstrap& bootstrap,
                                std::span<const PeerInfo> peers);

}  // namespace lamellar::detail
