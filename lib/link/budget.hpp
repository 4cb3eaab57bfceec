#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "backends/lamella.hpp"

namespace lamellar::detail {

/// How LAMELLAR_BUFFER_BUDGET is divided.
struct Budget {
  // A longer queue for one peer would add no throughput, and would leave the cache.
  explicit Budget(std::size_t total)
      : requests(total / 4),
        per_peer(std::min(total / 16, std::size_t{512} << 10)),
        follow_ups(total / 8),
        brake(total / 4),
        open(total / 4),
        logs(total / 4),
        forwarding(total / 8),
        spare(total / 2),
        transfers(total / 16),
        deferred(total / 8),
        locked(total / 2),
        tasks(total / 4),
        combined_loads(total) {}

  std::size_t requests;    ///< Shipped and not yet released, before senders wait.
  std::size_t per_peer;    ///< Requests queued for one PE, before its senders wait.
  std::size_t follow_ups;  ///< Shipped and not yet released, before requests are held back.
  std::size_t brake;       ///< The same, before every PE holds its requests back.
  std::size_t open;        ///< Buffers that are being filled.
  std::size_t logs;        ///< Posts to arrays that have yet to be bucketed.
  std::size_t forwarding;  ///< On the grid: forwarded on one lane and not yet released.
  std::size_t spare;       ///< Buffers kept for reuse, which is more than a flood has in use.
  std::size_t transfers;   ///< Puts, gets and atomic operations under way.
  std::size_t deferred;    ///< Copies of messages that wait for `main` or for a lock.
  std::size_t locked;      ///< Operations that wait for an array's lock.
  std::size_t tasks;       ///< Tasks that have not started.
  /// Loads whose repeats were combined, as their requests are too small to run out of credit.
  std::size_t combined_loads;
};

inline constexpr std::size_t largest_buffer = std::size_t{64} << 10;

/// The size that each of that many open buffers can have.
constexpr std::size_t buffer_size_for(std::size_t budget, std::size_t buffers,
                                      std::size_t largest = largest_buffer) noexcept {
  return std::clamp(std::bit_floor(budget / buffers), max_command_payload, largest);
}

}  // namespace lamellar::detail
