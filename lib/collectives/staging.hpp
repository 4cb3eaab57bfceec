#pragma once

#include <cstddef>
#include <map>

#include "lib/rma/rma.hpp"

namespace lamellar::detail {

/// The shared memory through which a collective exchanges segments with members on its host.
///
/// Two members bring a buffer each, and swap them at every step. Each so writes to the one that it
/// has just read, which is in its cache and is known to be free. After an even number of steps both
/// have their own again.
class Staging {
 public:
  Staging(Rma& rma, std::size_t buffer_size) noexcept : rma_(rma), buffer_size_(buffer_size) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  /// Takes a buffer for that peer, unless it has one. Throws OutOfMemory.
  void reserve(Pe pe);

  /// Gives what the step's message must carry.
  Bytes write(Pe pe, Bytes segment);

  /// The peer's segment, once its message has come. It lasts until the next `write` for that peer.
  Bytes read(Pe pe, Reader& message);
  void read_into(Pe pe, Reader& message, std::span<std::byte> segment);

 private:
  struct Pair {
    BufferPtr own;
    std::byte* held = nullptr;
    std::byte* with_peer = nullptr;
  };

  Rma& rma_;
  const std::size_t buffer_size_;
  std::map<Pe, Pair> pairs_;
};

}  // namespace lamellar::detail
