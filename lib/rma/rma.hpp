#pragma once

#include <memory>
#include <string_view>

#include <lamellar/detail/executor/throttle.hpp>
#include <lamellar/detail/messaging/team_state.hpp>

#include "lib/link/channel.hpp"

namespace lamellar::detail {

/// One-sided access to other PEs' memory: registration, remote keys, puts, gets and direct copies.
/// Any thread may call it. A failure of the network ends the job.
class Rma {
 public:
  static constexpr std::size_t team_attribute = 1;

  Rma(Channel& channel, TeamState& world);

  /// For the calls that make segments, with no spin lock held, and for `atomics`.
  [[nodiscard]] Lamella& lamella() const noexcept { return channel_.lamella(); }

  /// What carries the commands to a PE that has been sent some.
  Path path_to(Pe pe);

  /// This process's address of a peer's segment, or null if only transfers can reach it.
  std::byte* map(Pe pe, std::string_view key);

  [[nodiscard]] bool is_over_network(Pe pe) const noexcept {
    return channel_.capabilities(pe).is_network;
  }

  /// Whether `map_block` serves that peer.
  [[nodiscard]] bool maps_heap(Pe pe) const noexcept { return channel_.capabilities(pe).maps_heap; }
  /// This process's address of a block of a peer's heap.
  std::byte* map_block(Pe pe, const HeapPlace& place);

  /// Memory for a transfer to pass through. Throws OutOfMemory.
  BufferPtr take_buffer(std::size_t size) { return channel_.take_buffer(size, false); }
  /// The same for a caller that may hold locks, as no network need know of it.
  BufferPtr take_unregistered_buffer(std::size_t size) { return channel_.take_buffer(size, true); }
  void give_back(BufferPtr buffer);

  /// Starts a put or a get. The completion runs under the channel's lock, so all that it may call
  /// is `complete_later`.
  void transfer(const Transfer& transfer, Completion& completion) noexcept;
  /// The same with a buffer as its local side, once that is registered.
  void transfer(Transfer transfer, Buffer& local, Completion& completion) noexcept;
  /// The same for an atomic operation, where the lamella has them.
  void start(const RemoteAtomic& atomic, Completion& completion) noexcept;

  /// From a Completion: has a small control batch handled on this PE, once the lock is free.
  void complete_later(Bytes batch) noexcept;

  /// The bytes of the one-sided operations that are under way.
  [[nodiscard]] Throttle& under_way() noexcept { return under_way_; }

  // Direct copies between private memory, which the caller need not register.

  /// Says which of the next two calls serves a peer, if any does.
  [[nodiscard]] DirectCopyMode direct_copy_mode(Pe pe) const noexcept {
    return channel_.capabilities(pe).direct_copy_mode();
  }
  void copy(Transfer::Direction direction, const PrivateBytes& bytes) noexcept;
  /// `batch` is a control batch that the peer handles once the bytes are in place.
  void put_notify(const PrivateBytes& bytes, Completion& completion,
                  const CompletionData& batch) noexcept {
    channel_.put_notify(bytes, completion, batch);
  }

  /// Whether `cache_registration` should come before many copies to or from that peer.
  [[nodiscard]] bool merges_registrations(Pe pe) const noexcept {
    return channel_.capabilities(pe).merges_registrations;
  }
  /// Has the network's library remember that memory, which must last until the completion.
  void cache_registration(std::span<std::byte> bytes, Transfer::Direction direction,
                          Completion& completion) noexcept {
    channel_.cache_registration(bytes, direction, completion);
  }

  /// Adds bytes that are copied directly from this PE to that one to the traffic matrix.
  void count_direct(Pe pe, std::size_t bytes) noexcept { channel_.count_direct(pe, bytes); }

 private:
  Channel& channel_;
  Throttle under_way_;
};

}  // namespace lamellar::detail
