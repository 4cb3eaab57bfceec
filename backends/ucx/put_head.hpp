#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/lamella.hpp"

namespace lamellar::detail::ucx {

/// The header of one piece of a put that goes by active messages. Once all the pieces of a round
/// have landed, their target delivers the command, or else acknowledges them. Only then does the
/// put's next round begin.
struct PutHead {
  std::uint64_t source;
  std::uint64_t put;  ///< The number of the source's operation.
  std::uint64_t round_size;
  std::uint64_t address;
  std::uint32_t operation;  ///< Its index.
  std::uint32_t has_command;
  std::uint64_t header;
  CompletionData payload;
};

// Over TCP a round's pieces get shorter towards its end, as both sides wait while the last one
// lands. Each but the last fills whole packets of 64 KiB, headers included.
inline constexpr std::size_t largest_round = std::size_t{3} << 20;
inline constexpr std::size_t packet_size = (std::size_t{64} << 10) - 256;
inline constexpr std::size_t largest_piece = 4 * packet_size;
inline constexpr std::size_t most_pieces = largest_round / largest_piece + 4;

}  // namespace lamellar::detail::ucx
