// Puts and gets on an object's memory.
#include <atomic>
#include <cstring>
#include <vector>

#include <lamellar/error.hpp>

#include "backends/cards.hpp"
#include "lib/link/in_place.hpp"
#include "lib/messaging/joined.hpp"
#include "lib/objects/input_snapshot.hpp"
#include "lib/objects/window_service.hpp"

namespace lamellar::detail {
namespace {

/// The most that passes through one buffer. With its headers, a get of it fills a segment of UCX's
/// over TCP.
constexpr std::size_t piece_size = (std::size_t{256} << 10) - 256;

/// Less than this is copied sooner than it is registered.
constexpr std::size_t least_registered = std::size_t{32} << 10;

/// The caller's side of a put or a get.
struct Local {
  /// The bytes are only read.
  static Local source(Bytes bytes, bool is_borrowed) {
    return {Transfer::Direction::put,
            {const_cast<std::byte*>(bytes.data()), bytes.size()},
            is_borrowed};
  }

  [[nodiscard]] bool is_source() const noexcept { return direction == Transfer::Direction::put; }

  Transfer::Direction direction;
  std::span<std::byte> bytes;
  bool is_borrowed;  ///< It lasts until the future is ready.
};

/// One transfer of a copy to or from a PE whose memory is not mapped.
class Piece final : public Completion, public Answer {
 public:
  /// It uses either the buffer or the segment, which is of the caller's own bytes.
  static void start(const Window::Peer& peer, Place place, Joined& copy, Local local,
                    BufferPtr buffer, std::unique_ptr<Segment> segment) {
    const Transfer transfer{.direction = local.direction,
                            .pe = place.pe,
                            .remote_key = peer.key,
                            .remote_offset = place.offset,
                            .local = segment.get(),
                            .size = local.bytes.size()};
    Buffer* const staging = buffer.get();
    if (staging != nullptr && local.is_source()) std::ranges::copy(local.bytes, staging->data());
    auto piece =
        std::make_unique<Piece>(place.part, copy, local, std::move(buffer), std::move(segment));
    Completion& completion = *piece;
    give_to_table(std::move(piece));
    Rma& rma = place.part.registry().rma();
    staging != nullptr ? rma.transfer(transfer, *staging, completion)
                       : rma.transfer(transfer, completion);
  }

  Piece(WindowPart& part, Joined& copy, Local local, BufferPtr buffer,
        std::unique_ptr<Segment> segment)
      : Answer(Kind::transfer),
        in_flight_(part, buffer ? buffer->capacity() : least_registered),
        rma_(part.registry().rma()),
        copy_(copy),
        local_(local),
        buffer_(std::move(buffer)),
        segment_(std::move(segment)),
        message_(Window::of(part).prepare_answer(*this)) {
    copy.add_part();
  }

  void on_complete() noexcept override { rma_.complete_later(message_.bytes()); }

  void on_answer(Reader& /*in*/) override {
    if (buffer_) {
      if (!local_.is_source())
        std::copy_n(buffer_->data(), local_.bytes.size(), local_.bytes.data());
      rma_.give_back(std::move(buffer_));
    }
    segment_.reset();
    in_flight_.end([this] { copy_.finish_part(); });
  }

 private:
  InFlightOp in_flight_;
  Rma& rma_;
  Joined& copy_;
  Local local_;
  BufferPtr buffer_;
  std::unique_ptr<Segment> segment_;
  Registry::OwnMessage message_;
};

/// Null where the copy must pass through buffers.
std::unique_ptr<Segment> register_in_place(Rma& rma, Local local) {
  if (!local.is_borrowed || local.bytes.size() < least_registered ||
      current_no_suspend_scope != nullptr || !may_pin_freely())
    return nullptr;
  return try_to_register(
      [&] { return rma.lamella().register_local(local.bytes, local.direction); });
}

Future<void> copy_bytes(const Window::Peer& peer, Place place, Local local) {
  const std::size_t size = local.bytes.size();
  if (peer.mapped != nullptr) {
    std::byte* const here = local.bytes.data();
    std::byte* const there = peer.mapped + place.offset;
    // The fences order the copy with the caller's other reads and writes, as a transfer would be.
    std::atomic_thread_fence(std::memory_order_release);
    std::memmove(local.is_source() ? there : here, local.is_source() ? here : there, size);
    std::atomic_thread_fence(local.is_source() ? std::memory_order_seq_cst
                                               : std::memory_order_acquire);
    return ready_future<void>();
  }

  Registry& registry = place.part.registry();
  Future<void> copied = join_parts([&](Joined& copy) {
    wait_for_room(registry);
    if (std::unique_ptr<Segment> segment = register_in_place(registry.rma(), local))
      return Piece::start(peer, place, copy, local, nullptr, std::move(segment));
    for (std::size_t at = 0; at < size; at += piece_size) {
      if (at != 0) wait_for_room(registry);
      Local piece = local;
      piece.bytes = local.bytes.subspan(at, std::min(piece_size, size - at));
      Piece::start(peer, {place.part, place.pe, place.offset + at}, copy, piece,
                   registry.rma().take_buffer(piece.bytes.size()), nullptr);
    }
  });
  registry.messenger().executor().rouse_progress_thread();
  return copied;
}

}  // namespace

Future<void> put_snapshot(Place to, Bytes bytes) {
  if (bytes.empty()) return ready_future<void>();
  if (const Window::Peer* peer = await_peer(to))
    return copy_bytes(*peer, to, Local::source(bytes, false));
  return once_key_has_come(
      to, bytes.size(),
      [to, kept = std::vector(bytes.begin(), bytes.end())](const Window::Peer& peer) {
        return copy_bytes(peer, to, Local::source(kept, false));
      });
}

Future<void> put_bytes(Place to, Bytes bytes) {
  // Mapped memory takes one memmove and no wait, so nothing can come between.
  if (const Window::Peer* peer = Window::of(to.part).known_peer(to.pe);
      peer != nullptr && peer->mapped != nullptr && !bytes.empty())
    return copy_bytes(*peer, to, Local::source(bytes, false));
  if (!handlers_share_callers_data(to.part.team_state())) return put_snapshot(to, bytes);
  return put_snapshot(to, InputSnapshot(to.part, bytes.data(), bytes.size()).bytes());
}

Future<void> put_borrowed(Place to, Bytes bytes) {
  // A visitor may not wait for a future that it drops, and so cannot lend.
  if (bytes.empty() || current_no_suspend_scope != nullptr) return put_bytes(to, bytes);
  Future<void> put = copy_bytes(*await_peer(to), to, Local::source(bytes, true));
  state_of(put).mark_borrowing();
  return put;
}

Future<void> put_bytes_to_all(WindowPart& part, std::size_t offset,
                              std::span<const std::byte> bytes) {
  const InputSnapshot input(part, bytes.data(), bytes.size());
  if (!bytes.empty()) {
    await_peers(part, [&part](FunctionRef<void(Pe)> name) {
      std::ranges::for_each(part.team_state().world_pes, name);
    });
  }
  std::vector<Future<void>> puts;
  for (std::size_t turn = 0; turn < part.team_state().size; ++turn)
    puts.push_back(put_snapshot({part, part.team_state().staggered(turn), offset}, input.bytes()));
  return when_all(std::move(puts));
}

Future<void> get_bytes(Place from, std::span<std::byte> bytes) {
  if (bytes.empty()) return ready_future<void>();
  const auto start = [=](const Window::Peer& peer) {
    return copy_bytes(peer, from, {Transfer::Direction::get, bytes, true});
  };
  const Window::Peer* const peer = await_peer(from);
  return peer != nullptr ? start(*peer) : once_key_has_come(from, bytes.size(), start);
}

}  // namespace lamellar::detail
