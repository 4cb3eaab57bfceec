#include "backends/shmem/shmem_lamella.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

namespace lamellar::detail {
namespace {

/// The start of a mailbox; the rings follow it.
struct alignas(Ring) MailboxHead {
  std::atomic<bool> asleep;
};

MailboxHead& head(const Mapping& mailbox) {
  return *reinterpret_cast<MailboxHead*>(mailbox.data());
}

Ring& ring(const Mapping& mailbox, std::size_t sender) {
  return reinterpret_cast<Ring*>(mailbox.data() + sizeof(MailboxHead))[sender];
}

/// Between a sender's publishing and its reading of `asleep`, and between a sleeper's writing of
/// it and its last look: with both fences at least one of them sees the other.
void full_fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

}  // namespace

ShmemLamella::ShmemLamella(HostStar& star, const Heap& heap, const Doorbell& doorbell)
    : my_pe_(star.my_pe()),
      heap_(heap),
      peers_(star.members().back() + 1),
      sources_(star.members().size()) {
  const std::span<const Pe> members = star.members();
  const auto my_index =
      static_cast<std::size_t>(std::ranges::find(members, my_pe_) - members.begin());
  const std::size_t mailbox_size = sizeof(MailboxHead) + members.size() * sizeof(Ring);
  const UniqueFd mailbox = make_memory_file("lamellar-mailbox");
  grow_memory_file(mailbox.get(), mailbox_size);

  std::vector<Packet> all =
      star.all_gather(memory_.probe(), std::array{mailbox.get(), doorbell.fd(), heap.fd()});
  memory_.try_to_open(star, all);
  for (std::size_t index = 0; index < members.size(); ++index) {
    std::vector<UniqueFd>& fds = all[index].fds;
    auto peer = std::make_unique<Peer>(Peer{.mailbox = Mapping(fds.at(0).get(), 0, mailbox_size),
                                            .writer = {},
                                            .doorbell = Doorbell(std::move(fds.at(1))),
                                            .heap_file = std::move(fds.at(2)),
                                            .pools = {}});
    peer->writer.open(ring(peer->mailbox, my_index));
    peers_[members[index]] = std::move(peer);
  }
  for (std::size_t index = 0; index < members.size(); ++index) {
    sources_[index].pe = members[index];
    sources_[index].reader.open(ring(peers_[my_pe_]->mailbox, index));
  }
}

std::byte* ShmemLamella::address(Pe pe, const HeapPlace& place) {
  if (pe == my_pe_) return heap_.address(place);
  Peer& peer = *peers_[pe];
  const auto pool = peer.pools.try_emplace(place.pool_offset, peer.heap_file.get(),
                                           place.pool_offset, place.pool_size);
  return pool.first->second.data() + place.offset_in_pool;
}

bool ShmemLamella::send(Pe pe, std::uint64_t header, Bytes payload) {
  Peer& peer = *peers_[pe];
  if (!peer.writer.write(header, payload)) return false;
  ++commands_;
  full_fence();
  std::atomic<bool>& asleep = head(peer.mailbox).asleep;
  if (asleep.load(std::memory_order_relaxed) && asleep.exchange(false)) peer.doorbell.ring();
  return true;
}

bool ShmemLamella::poll(CommandSink& sink) {
  bool any = false;
  for (Source& source : sources_) any |= source.reader.read(source.pe, sink);
  return any;
}

bool ShmemLamella::may_have_work() const noexcept {
  return std::ranges::any_of(sources_,
                             [](const Source& source) { return source.reader.has_record(); });
}

Lamella::Rest ShmemLamella::arm() {
  head(peers_[my_pe_]->mailbox).asleep.store(true, std::memory_order_relaxed);
  full_fence();
  return may_have_work() ? Rest::none : Rest::sound;
}

void ShmemLamella::disarm() noexcept {
  head(peers_[my_pe_]->mailbox).asleep.store(false, std::memory_order_relaxed);
}

}  // namespace lamellar::detail
