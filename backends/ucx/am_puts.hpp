// Puts that go by active messages, for which the target registers nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

#include "backends/command_buffer.hpp"
#include "backends/ucx/operations.hpp"

namespace lamellar::detail::ucx {

/// A step of an operation, whose head has its source and any command. It sends eager pieces. UCX's
/// own emulation of a put copies each piece at the sender too.
void put_by_pieces(Operation& operation) noexcept;

/// Receives such puts, and the acknowledgements of this PE's own. It must outlive its worker.
class PutReceiver {
 public:
  PutReceiver(Operations& operations, CommandBuffer& arrivals) noexcept
      : operations_(operations), arrivals_(arrivals) {}

  void listen(ucp_worker_h worker);

 private:
  void on_piece(const PutHead& head, Bytes piece, ucp_ep_h source);
  bool ends_round(const PutHead& head, std::size_t size);

  Operations& operations_;
  CommandBuffer& arrivals_;
  /// The bytes that have come of each unfinished round, by its source and its put.
  std::map<std::pair<Pe, std::uint64_t>, std::size_t> landed_;
};

}  // namespace lamellar::detail::ucx
