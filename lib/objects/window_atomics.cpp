// Atomic operations and signals on an object's memory.
#include <optional>

#include "lib/objects/window_service.hpp"
#include "lib/rma/atomics.hpp"

namespace lamellar::detail {
namespace {

/// An atomic operation that the word's owner or a card does. For a signal, which gives no value, it
/// first waits for a put.
template <class R>
class RemoteWord final : public ValueState<R>, public Answer, Continuation, Completion {
 public:
  RemoteWord(const Window::Peer& peer, Place word, WordOp op)
      : Answer(Kind::atomic),
        in_flight_(word.part, word_weight),
        peer_(peer),
        word_(word),
        op_(op) {}

  void ask() {
    Window& window = Window::of(word_.part);
    if (!is_by_card()) return window.ask_word(word_.pe, *this, word_.offset, op_);
    message_.emplace(window.prepare_answer(*this));
    const Registry& registry = word_.part.registry();
    registry.rma().start({word_.pe, peer_.atomics_key, word_.offset, op_, &previous_}, *this);
    registry.messenger().executor().rouse_progress_thread();
  }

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

  [[nodiscard]] bool is_by_card() const noexcept { return word_.part.has_network_atomics; }

  void on_complete() noexcept override {
    if (message_) word_.part.registry().rma().complete_later(message_->bytes());
  }

  void on_answer(Reader& in) override {
    if constexpr (std::is_void_v<R>) {
      if (is_by_card()) Window::of(word_.part).wake_waiters_on(word_.pe);
      this->value.emplace();
    } else {
      this->value.emplace(is_by_card() ? previous_ : decode<R>(in));
    }
    retire();
    in_flight_.end([this] { this->complete(); });
  }

  InFlightOp in_flight_;
  const Window::Peer& peer_;
  Place word_;
  WordOp op_;
  Future<void> put_;
  // Only by a card.
  std::uint64_t previous_ = 0;
  std::optional<Registry::OwnMessage> message_;
};

/// A card's operations are not atomic with a CPU's, so it does those within a host too.
bool is_in_cpus_reach(const Window::Peer& peer, Place word) {
  return peer.mapped != nullptr && !word.part.has_network_atomics;
}

/// Like `await_peer`. Where the owner's CPU does the operation it needs no key, which would have
/// the part pinned.
const Window::Peer* peer_for_atomics(Place word) {
  if (word.part.has_network_atomics || !word.part.registry().rma().is_over_network(word.pe) ||
      word.pe == word.part.registry().world().my_rank)
    return await_peer(word);
  NoSuspendScope::check_send();
  static const Window::Peer keyless;
  return &keyless;
}

Future<std::uint64_t> apply_at(const Window::Peer& peer, Place word, WordOp op) {
  if (is_in_cpus_reach(peer, word))
    return ready_future<std::uint64_t>(perform(peer.mapped + word.offset, op));
  wait_for_room(word.part.registry());
  auto* remote = new RemoteWord<std::uint64_t>(peer, word, op);
  remote->ask();
  return Future<std::uint64_t>(remote);
}

Future<void> signal_at(const Window::Peer& peer, Future<void> put, Place word, std::uint8_t width) {
  const WordOp add_one{WordOp::Kind::add, width, 1};
  if (is_in_cpus_reach(peer, word) && state_of(put).ready() && !state_of(put).failed()) {
    perform(peer.mapped + word.offset, add_one);
    Window::of(word.part).wake_waiters_on(word.pe);
    return put;
  }
  wait_for_room(word.part.registry());
  auto* remote = new RemoteWord<void>(peer, word, add_one);
  remote->ask_after(std::move(put));
  return Future<void>(remote);
}

}  // namespace

Future<std::uint64_t> apply_to_word(Place word, WordOp op) {
  const auto start = [=](const Window::Peer& peer) { return apply_at(peer, word, op); };
  const Window::Peer* const peer = peer_for_atomics(word);
  return peer != nullptr ? start(*peer) : once_key_has_come(word, 0, start);
}

Future<void> signal_after(Future<void> put, Place word, std::uint8_t width) {
  const Window::Peer* const peer = peer_for_atomics(word);
  auto start = [put = std::move(put), word, width](const Window::Peer& known) mutable {
    return signal_at(known, std::move(put), word, width);
  };
  return peer != nullptr ? start(*peer) : once_key_has_come(word, 0, std::move(start));
}

}  // namespace lamellar::detail
