#include "backends/shmem/shmem_lamella.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

namespace lamellar::detail {
namespace {

constexpr char greeting = 'G';

Mailbox& mailbox_in(const Mapping& mapping) { return *reinterpret_cast<Mailbox*>(mapping.data()); }

/// Between a sender's publishing and its reading of `asleep`, and between a sleeper's writing of
/// it and its last look: with both fences at least one of them sees the other.
void full_fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

bool is_readable(const PacketSocket& socket) {
  pollfd fd = socket.readable();
  return poll_until({&fd, 1}, Deadline());
}

}  // namespace

// Every member listens before the last of these collective steps ends.
ShmemLamella::ShmemLamella(std::string name, HostStar&& star, const Heap& heap,
                           const Doorbell& doorbell)
    : name_(std::move(name)),
      members_(star.members().begin(), star.members().end()),
      first_pe_(members_.front()),
      my_pe_(star.my_pe()),
      heap_(heap),
      doorbell_(doorbell),
      listener_(listen()),
      mailboxes_(star),
      own_head_(mailboxes_.head(index_of(my_pe_))),
      memory_(star, [this](Pe pe) -> auto& { return mailboxes_.head(index_of(pe)).probe; }),
      peers_(members_.back() - first_pe_ + 1),
      sources_(members_.size()),
      steps_(members_, {own_head_.asleep, doorbell}),
      calls_(members_, {own_head_.asleep, doorbell}) {
  peer(my_pe_).is_greeted = true;
  add_source(my_pe_, duplicate(doorbell.fd()), {});
}

std::size_t ShmemLamella::index_of(Pe pe) const noexcept {
  return static_cast<std::size_t>(std::ranges::lower_bound(members_, pe) - members_.begin());
}

std::string ShmemLamella::socket_name(Pe pe) const { return fmt::format("{}/shmem/{}", pe, name_); }

PacketSocket ShmemLamella::listen() const {
  std::optional<PacketSocket> listener = PacketSocket::listen(socket_name(my_pe_));
  if (!listener) throw Error("another process holds this PE's socket for shared memory");
  return std::move(*listener);
}

ShmemLamella::Peer& ShmemLamella::peer(Pe pe) {
  std::unique_ptr<Peer>& known = peers_[pe - first_pe_];
  if (!known) {
    known = std::make_unique<Peer>(
        Peer{mailboxes_.head(index_of(pe)), mailboxes_.map(index_of(my_pe_), index_of(pe))});
    known->writer.open(mailbox_in(known->outgoing).ring);
  }
  return *known;
}

/// False if it must be tried again.
[[gnu::noinline]] bool ShmemLamella::greet(Pe pe) {
  Peer& other = peer(pe);
  if (other.is_greeted) return true;
  if (Clock::now() < next_greeting_) return false;
  const auto socket = PacketSocket::connect(socket_name(pe), PacketSocket::IfBusy::give_up);
  other.is_greeted =
      socket && *socket &&
      socket->try_send(greeting, std::to_string(my_pe_), std::array{doorbell_.fd(), heap_.fd()});
  if (other.is_greeted) {
    ++other.head.greetings;
    open_fastboxes(pe);
    back_off_ = {};
  } else {
    // Too many greetings are unread, and more calls would only keep their readers from running.
    using namespace std::chrono_literals;
    back_off_ = std::clamp<Clock::duration>(2 * back_off_, 1ms, 64ms);
    next_greeting_ = Clock::now() + back_off_;
  }
  return other.is_greeted;
}

[[gnu::noinline]] void ShmemLamella::read_greetings() {
  greetings_seen_.store(own_head_.greetings, std::memory_order_relaxed);
  std::erase_if(callers_, [this](const PacketSocket& caller) { return read_greeting(caller); });
  while (is_readable(listener_)) {
    std::optional<PacketSocket> caller = listener_.accept();
    if (caller && !read_greeting(*caller)) callers_.push_back(std::move(*caller));
  }
  std::erase_if(to_greet_, [this](Pe pe) { return greet(pe); });
  // A caller may have been counting on its call to wake another thread of this PE.
  if (own_head_.asleep) doorbell_.ring();
}

/// False if the caller has neither spoken nor left.
bool ShmemLamella::read_greeting(const PacketSocket& caller) {
  if (!is_readable(caller)) return false;
  if (std::optional<Packet> packet = caller.receive()) {
    const Pe pe = std::stoul(packet->bytes);
    add_source(pe, std::move(packet->fds.at(0)), std::move(packet->fds.at(1)));
    to_greet_.push_back(pe);
  }
  return true;
}

void ShmemLamella::add_source(Pe pe, UniqueFd doorbell, UniqueFd heap_file) {
  Peer& other = peer(pe);
  other.doorbell.emplace(std::move(doorbell));
  other.heap_file = std::move(heap_file);
  Source& source = sources_.at(num_sources());
  source.pe = pe;
  source.reader.open(
      mailbox_in(other.incoming.emplace(mailboxes_.map(index_of(pe), index_of(my_pe_)))).ring);
  num_sources_.store(num_sources() + 1, std::memory_order_release);
  open_fastboxes(pe);
}

/// Once each has greeted the other.
void ShmemLamella::open_fastboxes(Pe pe) {
  Peer& other = peer(pe);
  if (pe == my_pe_ || !other.is_greeted || !other.incoming || !other.doorbell) return;
  Mailbox& outgoing = mailbox_in(other.outgoing);
  Mailbox& incoming = mailbox_in(*other.incoming);
  const Sleeper sleeper{other.head.asleep, *other.doorbell};
  steps_.add(pe, outgoing.steps, incoming.steps, sleeper);
  calls_.add(pe, outgoing.calls, incoming.calls, sleeper);
}

// A key comes in a command from its owner, and so after that PE's greeting.
std::byte* ShmemLamella::map_block(Pe pe, const HeapPlace& place) {
  if (pe == my_pe_) return heap_.address(place);
  Peer& owner = peer(pe);
  const auto pool = owner.pools.try_emplace(place.pool_offset, owner.heap_file.get(),
                                            place.pool_offset, place.pool_size);
  return pool.first->second.data() + place.offset_in_pool;
}

bool ShmemLamella::send(Pe pe, std::uint64_t header, Bytes payload) {
  const std::unique_ptr<Peer>& known = peers_[pe - first_pe_];
  if ((!known || !known->is_greeted) && !greet(pe)) [[unlikely]] {
    return false;
  }
  Peer& receiver = *known;
  if (!receiver.writer.write(header, payload)) return false;
  ++commands_;
  full_fence();
  // This pairs with the store in `arm`, so that `wake` sees a greeting that the peer returned
  // before it slept. Without that greeting there is no doorbell to ring.
  if (receiver.head.asleep.load(std::memory_order_acquire)) wake(receiver);
  return true;
}

// A peer that has not greeted back needs no doorbell. Either this PE's greeting is waiting on its
// socket, which wakes it, or it has yet to return the greeting, and so sleeps only briefly.
[[gnu::noinline]] void ShmemLamella::wake(Peer& peer) {
  if (!peer.doorbell && has_greetings()) read_greetings();
  if (peer.doorbell && peer.head.asleep.exchange(false)) peer.doorbell->ring();
}

bool ShmemLamella::poll(CommandSink& sink) {
  if (has_greetings()) [[unlikely]] {
    read_greetings();
  }
  bool any = false;
  for (Source& source : std::span(sources_).first(num_sources()))
    any |= source.reader.read(source.pe, sink);
  return steps_.deliver(sink) || any;
}

bool ShmemLamella::may_have_work() const noexcept {
  // NOLINTNEXTLINE(*-use-anyofallof): that unrolls, which costs a short list more than it saves
  for (const Source& source : std::span(sources_).first(num_sources())) {
    if (source.reader.has_record()) return true;
  }
  return has_greetings() || steps_.has_expected_command();
}

// A caller is not counted until it has spoken, and would end the sleep at once.
void ShmemLamella::prepare_to_arm() { has_caller_ = is_readable(listener_); }

Lamella::Rest ShmemLamella::arm() {
  if (has_caller_ || !callers_.empty() || !to_greet_.empty()) read_greetings();
  own_head_.asleep.store(true);
  full_fence();
  if (may_have_work() || calls_.has_command()) return Rest::none;
  return callers_.empty() && to_greet_.empty() ? Rest::sound : Rest::brief;
}

// Relaxed is enough, as a sender that still sees the flag only rings in vain.
void ShmemLamella::disarm() noexcept { own_head_.asleep.store(false, std::memory_order_relaxed); }

void ShmemLamella::add_counters(Stats& stats) const noexcept {
  stats.shmem_commands += commands_;
  for (const Fastboxes* boxes : {&steps_, &calls_}) {
    for (const FastboxPair* pair : boxes->all()) stats.shmem_commands += pair->commands_sent();
  }
}

}  // namespace lamellar::detail
