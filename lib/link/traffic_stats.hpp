#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "lib/link/batch.hpp"

namespace lamellar::detail {

/// Where a PE's traffic has gone. Not thread-safe.
struct TrafficStats {
  struct Peer {
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;  ///< Headers and control traffic included.
    std::uint64_t asked = 0;  ///< Messages for which a reply or an acknowledgement comes back.
  };
  struct HandlerUse {
    std::uint64_t sent = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t received = 0;
  };

  TrafficStats(std::size_t num_pes, bool detailed) : peers(num_pes), detailed(detailed) {}

  /// For each batch of messages, if `detailed`.
  void detail_sent(Bytes batch);
  void detail_received(Bytes batch);

  std::vector<Peer> peers;
  bool detailed;
  std::map<CodeId, HandlerUse> handlers;
  std::map<std::uint64_t, std::uint64_t> batch_sizes;  ///< By the power of two that they fit.
};

}  // namespace lamellar::detail
