#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "backends/fastbox.hpp"
#include "lib/link/batch.hpp"

namespace lamellar::detail {

/// A small batch of one request and its pins, or of one reply that has none.
struct LoneBatch {
  static constexpr std::size_t capacity = Fastbox::capacity;

  [[nodiscard]] RunHeader run() const noexcept { return load_bytes<RunHeader>(room.data()); }
  [[nodiscard]] Bytes bytes() const noexcept { return std::span(room).first(size); }

  /// Both sides have room for `capacity` bytes. A cell's second cache line is left alone if it can
  /// be, as touching it costs a miss.
  [[gnu::always_inline]] static void copy(std::byte* to, const std::byte* from,
                                          std::size_t size) noexcept {
    constexpr std::size_t in_first_line = Fastbox::in_first_line;
    std::memcpy(to, from, in_first_line);
    if (size > in_first_line)
      std::memcpy(to + in_first_line, from + in_first_line, capacity - in_first_line);
  }

  alignas(8) std::array<std::byte, capacity> room;
  std::size_t size;
};

/// Carries lone batches between the PEs of a host, with no lock but that of the two PEs' fastboxes.
///
/// They take no slots. A request that its receiver cannot start at once moves to the inbox, and
/// until it has started its sender's requests go by the command queue, under its flow control.
class FastPath {
 public:
  /// `boxes` is null where there is no such path.
  FastPath(Fastboxes* boxes, std::size_t num_pes)
      : boxes_(boxes), asked_(boxes != nullptr ? num_pes : 0) {}

  /// Null for a PE that has none, so far.
  [[nodiscard]] FastboxPair* find(Pe pe) const noexcept {
    return boxes_ != nullptr ? boxes_->find(pe) : nullptr;
  }
  /// Null too while the lane may not use it.
  [[nodiscard]] FastboxPair* find(Pe pe, Lane lane) const noexcept {
    FastboxPair* const pair = find(pe);
    return pair != nullptr && (lane != Lane::request || !pair->has_peer_put_off()) ? pair : nullptr;
  }

  /// Has `write` fill in a batch of that size, unless the fastbox is full. For a request it first
  /// calls `count`. Neither may take a lock.
  template <std::invocable Count, std::invocable<std::byte*> Write>
  [[gnu::always_inline]] bool send(FastboxPair& pair, Lane lane, std::size_t size, Count count,
                                   Write write) noexcept {
    return pair.send(static_cast<std::uint16_t>(lane), size,
                     [&](std::byte* at) __attribute__((always_inline)) {
                       if (lane == Lane::request) {
                         bump(asked_[pair.peer]);
                         count();
                       }
                       write(at);
                     });
  }

  /// That of the pair's oldest batch. It is only a hint.
  static Lane next_lane(const FastboxPair& pair) noexcept {
    return static_cast<Lane>(pair.next_header());
  }

  /// Takes the oldest batch if it is on that lane. False if another thread came first.
  [[gnu::always_inline]] static bool receive(FastboxPair& pair, Lane lane,
                                             LoneBatch& batch) noexcept {
    return pair.receive([&](std::uint16_t header, Bytes bytes) __attribute__((always_inline)) {
      if (static_cast<Lane>(header) != lane) return false;
      batch.size = bytes.size();
      LoneBatch::copy(batch.room.data(), bytes.data(), bytes.size());
      return true;
    });
  }

  [[nodiscard]] std::span<FastboxPair* const> all() const noexcept {
    return boxes_ != nullptr ? boxes_->all() : std::span<FastboxPair* const>();
  }
  [[nodiscard]] bool has_batch() const noexcept {
    return boxes_ != nullptr && boxes_->has_command();
  }

  /// How many requests have gone to the peer. The count wraps round.
  [[nodiscard]] std::uint32_t asked(const FastboxPair& pair) const noexcept {
    return static_cast<std::uint32_t>(asked_[pair.peer]);
  }

 private:
  Fastboxes* const boxes_;
  std::vector<std::atomic<std::uint64_t>> asked_;  // by PE, and written under its pair's lock
};

}  // namespace lamellar::detail
