#include <array>
#include <chrono>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/messaging/loop_wait.hpp"
#include "lib/objects/window_service.hpp"
#include "lib/rma/atomics.hpp"

namespace lamellar::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t wakes_per_answer = 256;

struct WordRequest {
  OpToken answer;
  std::size_t offset;
  WordOp op;
};

struct WindowKeys {
  std::string key;
  std::string atomics_key;
  std::string refusal;  ///< Why there are none.

  template <class Archive>
  void serialize(Archive& archive) {
    archive(key, atomics_key, refusal);
  }
};

/// Keys come on the control lane, where no visit can hold them up.
template <class T>
T await_keys(Future<T> keys) {
  if (Reservation* const entry = entry_of_waiting_loop())
    keeping_entry(*entry, [&keys] { keys.wait(); });
  return keys.get();
}

}  // namespace

/// Owns itself.
class Window::WakeAnswer final : public Answer {
 public:
  WakeAnswer(Window& window, Pe pe)
      : Answer(Kind::atomic), in_flight_(window.part_, 0), window_(window), pe_(pe) {}

 private:
  void on_answer(Reader& /*in*/) override {
    ScopedLock lock(window_.guard_);
    window_.unanswered_wakes_[pe_] -= wakes_per_answer;
    lock.unlock();
    in_flight_.end([this] { delete this; });
  }

  InFlightOp in_flight_;
  Window& window_;
  Pe pe_;
};

struct Window::KeyWaiter final : ValueState<const Peer*> {
  KeyWaiter(WindowPart& part, std::size_t weight) : in_flight(part, weight) {}

  InFlightOp in_flight;
};

Window::Window(WindowPart& part, HeapBlock block) : part_(part), block_(std::move(block)) {
  part.data = block_.data();
  part.size = block_.size();
}

const Window::Peer* Window::known_peer(Pe pe) {
  const ScopedLock lock(guard_);
  if (const auto known = peers_.find(pe); known != peers_.end()) return &known->second;
  if (pe != part_.registry().world().my_rank || part_.has_network_atomics) return nullptr;
  return &(peers_[pe] = {{}, {}, block_.data()});
}

Future<const Window::Peer*> Window::ask_key(Pe pe, std::size_t weight) {
  auto* const waiter = new KeyWaiter(part_, weight);
  ScopedLock lock(guard_);
  std::vector<KeyWaiter*>& waiters = key_waiters_[pe];
  waiters.push_back(waiter);
  const bool is_first = waiters.size() == 1;
  lock.unlock();
  if (is_first) send(pe, Verb::ask_key, [](Writer& /*out*/) {});
  return Future<const Peer*>(waiter);
}

void Window::send(Pe pe, Verb verb, Payload payload) {
  part_.registry().notify(pe, verb == Verb::wake ? Registry::Sent::told : Registry::Sent::asked,
                          part_, Id::window, [&](Writer& out) {
                            encode(out, verb);
                            payload(out);
                          });
}

void Window::ask_word(Pe pe, const Answer& answer, std::size_t offset, const WordOp& op) {
  send(pe, Verb::word, [&](Writer& out) { encode(out, WordRequest{answer.token(), offset, op}); });
}

void Window::wake_waiters_on(Pe pe) {
  ScopedLock lock(guard_);
  std::size_t& unanswered = unanswered_wakes_[pe];
  if (unanswered == 2 * wakes_per_answer) return;
  const bool asks = ++unanswered % wakes_per_answer == 0;
  lock.unlock();
  if (!asks) return send(pe, Verb::wake, [](Writer& /*out*/) {});
  const OpToken token = (new WakeAnswer(*this, pe))->token();
  send(pe, Verb::wake_and_answer, [token](Writer& out) { encode(out, token); });
}

Registry::OwnMessage Window::prepare_answer(const Answer& answer) const {
  return part_.registry().prepare_own_message(part_, Id::window, [&](Writer& out) {
    encode(out, Verb::answer);
    encode(out, answer.token());
  });
}

void Window::on_control_message(Pe source, Reader& in) {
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
    case Verb::wake_and_answer:
      wake();
      return send(source, Verb::answer,
                  [token = decode<OpToken>(in)](Writer& out) { encode(out, token); });
  }
}

void Window::wait_until(FunctionRef<bool()> reached) {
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

void Window::retire() noexcept {
  ScopedLock lock(guard_);
  const std::array ended{std::move(within_host_), std::move(to_network_)};
  lock.unlock();
}

void Window::wake() {
  ScopedLock lock(guard_);
  const WaitQueue woken = std::exchange(waiters_, {});
  lock.unlock();
  wake_all(woken);
}

void Window::give_key(Pe pe) {
  const Rma& rma = part_.registry().rma();
  const bool uses_network = part_.has_network_atomics || rma.is_over_network(pe);
  auto& [segment, atomics_segment, askers] = uses_network ? to_network_ : within_host_;
  ScopedLock lock(guard_);
  askers.push_back(pe);
  if (askers.size() > 1) return;
  lock.unlock();
  WindowKeys keys;
  try {
    Lamella& lamella = rma.lamella();
    LAMELLAR_ASSERT(held_locks::empty());
    if (!segment)
      segment = uses_network ? lamella.expose(block_) : lamella.expose_within_host(block_);
    keys.key = segment->key();
    if (part_.has_network_atomics) {
      if (!atomics_segment) atomics_segment = lamella.atomics()->expose_words(block_);
      keys.atomics_key = atomics_segment->key();
    }
  } catch (const OutOfMemory& error) {
    keys.refusal = error.what();
  }
  lock.lock();
  const std::vector<Pe> answered = std::exchange(askers, {});
  lock.unlock();
  // After the last of these, nothing may hold the part.
  for (const Pe asker : answered) send(asker, Verb::key, [&](Writer& out) { encode(out, keys); });
}

void Window::take_key(Pe pe, Reader& in) {
  const auto [key, atomics_key, refusal] = decode<WindowKeys>(in);
  const Peer* peer = nullptr;
  std::string failure;
  bool is_out_of_memory = false;
  try {
    if (!refusal.empty()) throw OutOfMemory(fmt::format("world PE {}: {}", pe, refusal));
    std::byte* const mapped = pe == part_.registry().world().my_rank
                                  ? block_.data()
                                  : part_.registry().rma().map(pe, key);
    const ScopedLock lock(guard_);
    peer = &peers_.try_emplace(pe, Peer{key, atomics_key, mapped}).first->second;
  } catch (const Error& error) {
    failure = error.what();
    is_out_of_memory = dynamic_cast<const OutOfMemory*>(&error) != nullptr;
  }
  ScopedLock lock(guard_);
  const std::vector<KeyWaiter*> waiters = std::move(key_waiters_.extract(pe).mapped());
  lock.unlock();
  for (KeyWaiter* const waiter : waiters) {
    waiter->value = peer;
    if (peer == nullptr) {
      waiter->set_error(is_out_of_memory ? std::make_exception_ptr(OutOfMemory(failure))
                                         : std::make_exception_ptr(Error(failure)));
    }
    waiter->in_flight.end([waiter] { waiter->complete(); });
  }
}

void wait_for_room(Registry& registry) {
  Throttle& under_way = registry.rma().under_way();
  if (!under_way.is_over_limit()) return;
  registry.messenger().wait_for_room(
      &under_way, "a put or a get", [&] { return under_way.is_over_limit(); },
      [&under_way] { under_way.wait(); });
}

const Window::Peer* await_peer(Place place) {
  NoSuspendScope::check_send();
  Window& window = Window::of(place.part);
  if (const Window::Peer* const known = window.known_peer(place.pe)) return known;
  if (!NoSuspendScope::may_wait()) return nullptr;
  return await_keys(window.ask_key(place.pe, 0));
}

void await_peers(WindowPart& part, FunctionRef<void(FunctionRef<void(Pe)> name)> list) {
  if (!NoSuspendScope::may_wait()) return;
  Window& window = Window::of(part);
  std::vector<Future<const Window::Peer*>> keys;
  list([&](Pe pe) {
    if (window.known_peer(pe) == nullptr) keys.push_back(window.ask_key(pe, 0));
  });
  if (!keys.empty()) await_keys(when_all(std::move(keys)));
}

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

void wait_for_signal(WindowPart& part, FunctionRef<bool()> reached) {
  Window::of(part).wait_until(reached);
}

}  // namespace lamellar::detail
