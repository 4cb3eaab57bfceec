#pragma once

#include <optional>
#include <vector>

#include <lamellar/config.hpp>

#include "lib/bootstrap/host_star.hpp"
#include "lib/membership/census.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {

/// A PE's sockets in a tree of all PEs: each joins the first PE of its host by a Unix socket, and
/// those form a tree over TCP, with PE 0 at its root and up to eight children each.
struct LivenessTree {
  struct Link {
    Pe pe = 0;
    UniqueFd socket;
  };

  std::optional<Link> parent;
  std::vector<Link> children;
  UniqueFd report_token;  ///< See ReportToken.
};

/// Collective. It takes over the host's links. Throws Error after the start-up timeout.
LivenessTree grow_liveness_tree(const Config& config, Bootstrap& bootstrap, const Census& census,
                                HostStar host);

}  // namespace lamellar::detail
