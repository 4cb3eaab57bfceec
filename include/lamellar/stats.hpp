#pragma once

#include <cstdint>

namespace lamellar {

/// Counters since the World began. Replies count as messages; the runtime's own
/// control traffic (acknowledgements, collectives) counts as batches and bytes only, and what a
/// large collective copies directly counts as neither.
struct Stats {
  /// Whose counters to give.
  enum class Of : std::uint8_t { this_pe, job };
  std::uint64_t messages_sent = 0;           ///< Messages that have left their buffer.
  std::uint64_t messages_received = 0;       ///< Messages whose handlers have finished.
  std::uint64_t batches_sent = 0;            ///< Batches handed to the command queue.
  std::uint64_t bytes_sent = 0;              ///< The bytes in those batches, headers included.
  std::uint64_t eager_batches = 0;           ///< Batches that rode inside a command.
  std::uint64_t announcements = 0;           ///< Commands that offered buffers to a peer.
  std::uint64_t gets = 0;                    ///< Buffers read from peers, in place or by transfer.
  std::uint64_t puts = 0;                    ///< Buffers written into room that a peer granted.
  std::uint64_t shmem_commands = 0;          ///< Commands written to shared memory.
  std::uint64_t network_commands = 0;        ///< Commands given to UCX or libfabric.
  std::uint64_t network_transfer_bytes = 0;  ///< Bytes moved by their gets and puts.
  std::uint64_t credit_waits = 0;            ///< Times that a sender waited for a receiver.
  std::uint64_t tasks_spawned = 0;           ///< Tasks queued, the runtime's own included.
  std::uint64_t steals = 0;                  ///< Tasks that one thread took from another.
  std::uint64_t heap_used = 0;               ///< Bytes allocated now.
  std::uint64_t heap_peak = 0;               ///< The most that `heap_used` has been.
  std::uint64_t heap_capacity = 0;           ///< Bytes in all pools.
  std::uint64_t heap_pools = 0;              ///< One, and one more each time that the heap grew.
  std::uint64_t forwarded_bytes = 0;         ///< Passed on between two other PEs, on the grid.
  std::uint64_t peers_contacted = 0;         ///< Other PEs that it has exchanged commands with.
};

}  // namespace lamellar
