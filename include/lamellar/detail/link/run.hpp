// What a batch says of each run of messages to one handler.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <lamellar/detail/support/codec.hpp>

namespace lamellar::detail {

/// Names a function on every PE: a hash of its module's build id, and its offset in the module.
enum class CodeId : std::uint64_t {};

/// What a run holds, which decides how its completion is counted.
enum class RunKind : std::uint8_t {
  one_way,  ///< Finished when the receiver acknowledges it.
  request,  ///< Finished when the reply has been handled.
  reply,
  pins,             ///< The ids of the objects that the batch refers to.
  acknowledgement,  ///< How many one-way messages have finished.
  service,          ///< For one of the runtime's own protocols.
  parcel,           ///< Holds nothing, and says whose runs follow it on the grid.
};

/// Names a team on every PE. Apart from the world, a team is a distributed object, and has its id.
enum class TeamId : std::uint64_t { world };

/// A number of messages and of bytes in one word, so that one store publishes both.
struct Extent {
  static constexpr unsigned byte_bits = 40;

  static constexpr Extent of(std::uint64_t messages, std::uint64_t bytes) noexcept {
    return {messages << byte_bits | bytes};
  }
  [[nodiscard]] constexpr std::uint64_t messages() const noexcept { return word >> byte_bits; }
  [[nodiscard]] constexpr std::uint64_t bytes() const noexcept {
    return word & ((std::uint64_t{1} << byte_bits) - 1);
  }
  constexpr Extent operator+(Extent other) const noexcept { return {word + other.word}; }
  constexpr Extent operator-(Extent other) const noexcept { return {word - other.word}; }

  std::uint64_t word = 0;
};

/// Every message takes a byte, so that a buffer's size bounds their number.
constexpr std::size_t message_size(std::size_t payload) noexcept {
  return std::max<std::size_t>(payload, 1);
}

}  // namespace lamellar::detail
