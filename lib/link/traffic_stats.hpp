#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "lib/link/batch.hpp"

namespace lamellar::detail {

/// Where a PE's traffic has gone in the end, whichever PEs forwarded it. Not thread-safe.
struct TrafficStats {
  struct Peer {
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;  ///< Headers and control traffic included.
  };
  struct HandlerUse {
    std::uint64_t sent = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t received = 0;
  };

  TrafficStats(std::size_t num_pes, bool detailed)
      : asked(num_pes), detailed(detailed), peers(detailed ? num_pes : 0) {}

  void count_bytes(Pe pe, std::size_t bytes) noexcept {
    if (detailed) peers[pe].bytes += bytes;
  }

  /// For each batch or parcel of messages, if `detailed`.
  void detail_sent(Pe pe, Bytes batch);
  void detail_size(std::size_t batch_size);
  void detail_received(Bytes batch);

  std::uint64_t messages = 0;
  /// By PE, the messages for which a reply or an acknowledgement comes back. They wrap round.
  std::vector<std::uint32_t> asked;
  bool detailed;

  // Only if `detailed`.
  std::vector<Peer> peers;
  std::map<CodeId, HandlerUse> handlers;
  std::map<std::uint64_t, std::uint64_t> batch_sizes;  ///< By the power of two that they fit.
};

}  // namespace lamellar::detail
