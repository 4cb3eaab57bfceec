#include "lib/objects/window.hpp"

#include <atomic>
#include <chrono>
#include <unordered_map>
#include <vector>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/link/pending_ops.hpp"
#include "lib/messaging/joined.hpp"
#include "lib/objects/in_flight_op.hpp"
#include "lib/objects/input_snapshot.hpp"
#include "lib/rma/atomics.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

using namespace std::chrono_literals;

/// A put does not borrow the program's memory, nor is that registered with the network, so it is
/// copied through buffers. With its headers a piece fills a segment of UCX's over TCP.
constexpr std::size_t piece_size = (std::size_t{256} << 10) - 256;

/// What an atomic operation that is under way counts as, among the bytes of transfers.
constexpr std::size_t word_weight = 1024;

/// Waits for a control message that has its token.
class Answer : public PendingOp {
 public:
  virtual void on_answer(Reader& in) = 0;

 protected:
  using PendingOp::PendingOp;
};

class Window final : public ObjectService {
 public:
  /// How to reach the part on another PE.
  struct Peer {
    std::string key;
    std::byte* mapped = nullptr;
  };

  enum class Verb : std::uint8_t { ask_key, key, word, answer, wake };

  Window(WindowPart& part, HeapBlock block) : part_(part), block_(std::move(block)) {
    part.data = block_.data();
    part.size = block_.size();
  }

  static Window& of(WindowPart& part) { return static_cast<Window&>(*part.service(Id::window)); }

  /// Null until the peer's key has come.
  const Peer* known_peer(Pe pe) {
    const ScopedLock lock(guard_);
    if (const auto known = peers_.find(pe); known != peers_.end()) return &known->second;
    if (pe != part_.registry().world().my_rank) return nullptr;
    return &(peers_[pe] = {{}, block_.data()});
  }

  /// A peer registers its part, and gives the key, when it is first asked. `weight` counts as under
  /// way until then.
  Future<const Peer*> ask_key(Pe pe, std::size_t weight) {
    auto* const waiter = new KeyWaiter(part_, weight);
    ScopedLock lock(guard_);
    std::vector<KeyWaiter*>& waiters = key_waiters_[pe];
    waiters.push_back(waiter);
    const bool is_first = waiters.size() == 1;
    lock.unlock();
    if (is_first) send(pe, Verb::ask_key, [](Writer& /*out*/) {});
    return Future<const Peer*>(waiter);
  }

  void send(Pe pe, Verb verb, Payload payload) {
    part_.registry().notify(pe, verb == Verb::wake ? Registry::Sent::told : Registry::Sent::asked,
                            part_, Id::window, [&](Writer& out) {
                              encode(out, verb);
                              payload(out);
                            });
  }

  void ask_word(Pe pe, const Answer& answer, std::size_t offset, const WordOp& op) {
    send(pe, Verb::word,
         [&](Writer& out) { encode(out, WordRequest{answer.token(), offset, op}); });
  }

  void on_control_message(Pe source, Reader& in) override {
    switch (decode<Verb>(in)) {
      case Verb::ask_key:
        return give_key(source);
      case Verb::key:
        return take_key(source, in);
      case Verb::word: {
        const auto request = decode<WordRequest>(in);
        const std::uint64_t previous = perform(block_.data() + request.offset, request.op);
        wake();
        return send(source, Verb::answer,
                    [&](Writer& out) { encode(out, std::pair(request.answer, previous)); });
      }
      case Verb::answer:
        return AnsweredOp(decode<OpToken>(in)).as<Answer>().on_answer(in);
      case Verb::wake:
        return wake();
    }
  }

  void wait_until(FunctionRef<bool()> reached) {
    LongWait wait;
    // Only a signal wakes it: a plain put or a neighbour's own atomic is found by looking again.
    for (std::chrono::microseconds patience = 20us; !reached();
         patience = std::min<std::chrono::microseconds>(2 * patience, 20ms)) {
      Waiter waiter;
      {
        const ScopedLock lock(guard_);
        if (reached()) return;
        waiters_.push_back(waiter);
      }
      wait_queued(waiter, deadline_after(patience), [&] {
        const ScopedLock lock(guard_);
        return waiters_.remove(waiter);
      });
      wait.check();
    }
  }

  void retire() noexcept override {
    const ScopedLock lock(guard_);
    rma().deregister(std::move(segment_));
  }

 private:
  struct KeyWaiter final : ValueState<const Peer*> {
    KeyWaiter(WindowPart& part, std::size_t weight) : in_flight(part, weight) {}

    InFlightOp in_flight;
  };

  struct WordRequest {
    OpToken answer;
    std::size_t offset;
    WordOp op;
  };

  [[nodiscard]] Rma& rma() const { return part_.registry().rma(); }

  void wake() {
    ScopedLock lock(guard_);
    const WaitQueue woken = std::exchange(waiters_, {});
    lock.unlock();
    wake_all(woken);
  }

  void give_key(Pe pe) {
    std::pair<std::string, std::string> key_and_error;
    try {
      const ScopedLock lock(guard_);
      if (!segment_) segment_ = rma().register_block(block_);
      key_and_error.first = segment_->key();
    } catch (const OutOfMemory& error) {
      key_and_error.second = error.what();
    }
    send(pe, Verb::key, [&](Writer& out) { encode(out, key_and_error); });
  }

  void take_key(Pe pe, Reader& in) {
    const auto [key, refusal] = decode<std::pair<std::string, std::string>>(in);
    const Peer* peer = nullptr;
    std::exception_ptr error;
    try {
      if (!refusal.empty()) throw OutOfMemory(fmt::format("world PE {}: {}", pe, refusal));
      std::byte* const mapped = rma().map(pe, key);
      const ScopedLock lock(guard_);
      peer = &peers_.try_emplace(pe, Peer{key, mapped}).first->second;
    } catch (const Error&) {
      error = std::current_exception();
    }
    ScopedLock lock(guard_);
    const std::vector<KeyWaiter*> waiters = std::move(key_waiters_.extract(pe).mapped());
    lock.unlock();
    for (KeyWaiter* const waiter : waiters) {
      waiter->value = peer;
      waiter->set_error(error);
      waiter->in_flight.end([waiter] { waiter->complete(); });
    }
  }

  WindowPart& part_;
  const HeapBlock block_;
  SpinLock guard_{LockRank::object_service};
  std::unique_ptr<Segment> segment_ LAMELLAR_GUARDED_BY(guard_);
  std::unordered_map<Pe, Peer> peers_ LAMELLAR_GUARDED_BY(guard_);
  std::unordered_map<Pe, std::vector<KeyWaiter*>> key_waiters_ LAMELLAR_GUARDED_BY(guard_);
  WaitQueue waiters_ LAMELLAR_GUARDED_BY(guard_);
};

/// One transfer of a copy to or from a PE whose memory is not mapped.
class Piece final : public Completion, public Answer {
 public:
  /// `destination` is null for a put.
  Piece(WindowPart& part, Joined& copy, BufferPtr buffer, std::byte* destination, std::size_t size)
      : Answer(Kind::transfer),
        in_flight_(part, buffer->capacity()),
        rma_(part.registry().rma()),
        copy_(copy),
        buffer_(std::move(buffer)),
        destination_(destination),
        size_(size),
        message_(part.registry().prepare_own_message(part, ObjectService::Id::window,
                                                     [this](Writer& out) {
                                                       encode(out, Window::Verb::answer);
                                                       encode(out, token());
                                                     })) {
    copy.add_part();
  }

  // Under the channel's lock, so the rest is left to a control message.
  void on_complete() noexcept override { rma_.complete_later(message_.bytes()); }

  void on_answer(Reader& /*in*/) override {
    if (destination_ != nullptr) std::memcpy(destination_, buffer_->data(), size_);
    rma_.give_back(std::move(buffer_));
    in_flight_.end([this] { copy_.finish_part(); });
  }

 private:
  InFlightOp in_flight_;
  Rma& rma_;
  Joined& copy_;
  BufferPtr buffer_;
  std::byte* destination_;
  std::size_t size_;
  Registry::OwnMessage message_;
};

void wait_for_room(Registry& registry) {
  Throttle& under_way = registry.rma().under_way();
  if (!under_way.is_over_limit()) return;
  if (current_no_suspend_scope != nullptr && NoSuspendScope::may_wait()) return under_way.wait();
  registry.messenger().wait_for_room(&under_way, [&under_way] { under_way.wait(); });
}

/// The peer of a place, after a wait for its key if need be. Null where that may not be waited for.
const Window::Peer* await_peer(Place place) {
  NoSuspendScope::check_send();
  Window& window = Window::of(place.part);
  const Window::Peer* const known = window.known_peer(place.pe);
  return known != nullptr || !NoSuspendScope::may_wait() ? known
                                                         : window.ask_key(place.pe, 0).get();
}

/// The future of the operation that `start(peer)` begins once the key has come. It keeps `bytes`.
template <class Start>
auto once_key_has_come(Place place, std::size_t bytes, Start start) {
  wait_for_room(place.part.registry());
  return transform(Window::of(place.part).ask_key(place.pe, bytes + word_weight),
                   [start = std::move(start)](const Window::Peer* peer) mutable {
                     const NoSuspendScope in_poller;
                     return start(*peer);
                   });
}

/// One of `source` and `destination` is null.
Future<void> copy_bytes(const Window::Peer& peer, Place place, const std::byte* source,
                        std::byte* destination, std::size_t size) {
  if (peer.mapped != nullptr) {
    std::byte* const there = peer.mapped + place.offset;
    std::memmove(source != nullptr ? there : destination, source != nullptr ? source : there, size);
    return ready_future<void>();
  }

  Registry& registry = place.part.registry();
  Rma& rma = registry.rma();
  Future<void> copied = join_parts([&](Joined& copy) {
    for (std::size_t at = 0; at < size; at += piece_size) {
      const std::size_t length = std::min(piece_size, size - at);
      wait_for_room(registry);
      BufferPtr buffer = rma.take_buffer(length);
      if (source != nullptr) std::memcpy(buffer->data(), source + at, length);
      const Transfer transfer{
          .direction = source != nullptr ? Transfer::Direction::put : Transfer::Direction::get,
          .pe = place.pe,
          .remote_key = peer.key,
          .remote_offset = place.offset + at,
          .local = buffer->segment.get(),
          .size = length};
      auto piece = std::make_unique<Piece>(place.part, copy, std::move(buffer),
                                           source != nullptr ? nullptr : destination + at, length);
      Completion& completion = *piece;
      give_to_table(std::move(piece));
      rma.transfer(transfer, completion);
    }
  });
  registry.messenger().executor().rouse_progress_thread();
  return copied;
}

/// An atomic operation that the word's owner does. For a signal, it first waits for a put.
template <class R>
class RemoteWord final : public ValueState<R>, public Answer, Continuation {
 public:
  RemoteWord(Place word, WordOp op)
      : Answer(Kind::atomic), in_flight_(word.part, word_weight), word_(word), op_(op) {}

  void ask() { Window::of(word_.part).ask_word(word_.pe, *this, word_.offset, op_); }

  void ask_after(Future<void> put) {
    put_ = std::move(put);
    state_of(put_).when_ready(*this);
  }

 private:
  void on_ready() noexcept override {
    try {
      put_.get();
      return ask();
    } catch (...) {
      this->set_error(std::current_exception());
    }
    in_flight_.end([this] { this->complete(); });
  }

  void on_answer(Reader& in) override {
    this->value.emplace(decode<Stored<R>>(in));
    retire();
    in_flight_.end([this] { this->complete(); });
  }

  InFlightOp in_flight_;
  Place word_;
  WordOp op_;
  Future<void> put_;
};

Future<std::uint64_t> apply_at(const Window::Peer& peer, Place word, WordOp op) {
  if (peer.mapped != nullptr)
    return ready_future<std::uint64_t>(perform(peer.mapped + word.offset, op));
  wait_for_room(word.part.registry());
  auto* remote = new RemoteWord<std::uint64_t>(word, op);
  remote->ask();
  return Future<std::uint64_t>(remote);
}

Future<void> signal_at(const Window::Peer& peer, Future<void> put, Place word, std::uint8_t width) {
  const WordOp add_one{WordOp::Kind::add, width, 1};
  if (peer.mapped != nullptr && state_of(put).ready() && !state_of(put).failed()) {
    perform(peer.mapped + word.offset, add_one);
    Window::of(word.part).send(word.pe, Window::Verb::wake, [](Writer& /*out*/) {});
    return put;
  }
  wait_for_room(word.part.registry());
  auto* remote = new RemoteWord<void>(word, add_one);
  remote->ask_after(std::move(put));
  return Future<void>(remote);
}

}  // namespace

void check_storable(std::size_t count, std::size_t element_size) {
  // No machine has the memory for more, and arithmetic on indices needs the room.
  constexpr std::size_t most_bytes = std::size_t{1} << 62;
  if (count > most_bytes / element_size) {
    throw OutOfMemory(fmt::format("cannot allocate {} elements of {} bytes", count, element_size));
  }
}

void add_window(WindowPart& part, Heap& heap, std::size_t count, std::size_t element_size) {
  check_storable(count, element_size);
  part.service(ObjectService::Id::window) =
      std::make_unique<Window>(part, heap.allocate(count * element_size));
}

std::unique_ptr<Object> make_window_proxy() {
  auto part = std::make_unique<WindowPart>();
  part->service(ObjectService::Id::window) = std::make_unique<Window>(*part, HeapBlock());
  return part;
}

Future<void> put_snapshot(Place to, std::span<const std::byte> bytes) {
  if (bytes.empty()) return ready_future<void>();
  if (const Window::Peer* peer = await_peer(to))
    return copy_bytes(*peer, to, bytes.data(), nullptr, bytes.size());
  return once_key_has_come(
      to, bytes.size(),
      [to, kept = std::vector(bytes.begin(), bytes.end())](const Window::Peer& peer) {
        return copy_bytes(peer, to, kept.data(), nullptr, kept.size());
      });
}

Future<void> put_bytes(Place to, std::span<const std::byte> bytes) {
  // Mapped memory takes one memmove and no wait, so nothing can come between.
  if (const Window::Peer* peer = Window::of(to.part).known_peer(to.pe);
      peer != nullptr && peer->mapped != nullptr && !bytes.empty())
    return copy_bytes(*peer, to, bytes.data(), nullptr, bytes.size());
  if (!handlers_share_callers_data(to.part.team_state())) return put_snapshot(to, bytes);
  return put_snapshot(to, InputSnapshot(to.part, bytes.data(), bytes.size()).bytes());
}

Future<void> put_bytes_to_all(WindowPart& part, std::size_t offset,
                              std::span<const std::byte> bytes) {
  const InputSnapshot input(part, bytes.data(), bytes.size());
  std::vector<Future<void>> puts;
  for (std::size_t turn = 0; turn < part.team_state().size; ++turn)
    puts.push_back(put_snapshot({part, part.team_state().staggered(turn), offset}, input.bytes()));
  return when_all(std::move(puts));
}

Future<void> get_bytes(Place from, std::span<std::byte> bytes) {
  if (bytes.empty()) return ready_future<void>();
  const auto start = [=](const Window::Peer& peer) {
    return copy_bytes(peer, from, nullptr, bytes.data(), bytes.size());
  };
  const Window::Peer* const peer = await_peer(from);
  return peer != nullptr ? start(*peer) : once_key_has_come(from, bytes.size(), start);
}

Future<std::uint64_t> apply_to_word(Place word, WordOp op) {
  const auto start = [=](const Window::Peer& peer) { return apply_at(peer, word, op); };
  const Window::Peer* const peer = await_peer(word);
  return peer != nullptr ? start(*peer) : once_key_has_come(word, 0, start);
}

Future<void> signal_after(Future<void> put, Place word, std::uint8_t width) {
  const Window::Peer* const peer = await_peer(word);
  auto start = [put = std::move(put), word, width](const Window::Peer& known) mutable {
    return signal_at(known, std::move(put), word, width);
  };
  return peer != nullptr ? start(*peer) : once_key_has_come(word, 0, std::move(start));
}

void wait_for_signal(WindowPart& part, FunctionRef<bool()> reached) {
  Window::of(part).wait_until(reached);
}

}  // namespace lamellar::detail
