// What the copies and the atomic operations on an object's memory share.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "executor/waiter.hpp"
#include "lib/link/pending_ops.hpp"
#include "lib/objects/in_flight_op.hpp"
#include "lib/objects/window.hpp"

namespace lamellar::detail {

/// What an atomic operation that is under way counts as, among the bytes of transfers.
inline constexpr std::size_t word_weight = 1024;

/// Waits for a control message that has its token.
class Answer : public PendingOp {
 public:
  virtual void on_answer(Reader& in) = 0;

 protected:
  using PendingOp::PendingOp;
};

/// Registers a part's memory, swaps keys with its peers, and answers their atomic operations.
class Window final : public ObjectService {
 public:
  /// How to reach the part on a PE.
  struct Peer {
    std::string key;
    std::string atomics_key;  ///< Empty unless a card does the part's atomic operations.
    std::byte* mapped = nullptr;
  };

  Window(WindowPart& part, HeapBlock block);

  static Window& of(WindowPart& part) { return static_cast<Window&>(*part.service(Id::window)); }

  /// Null until the peer's key has come.
  const Peer* known_peer(Pe pe);

  /// A peer registers its part, and gives the key, when it is first asked. `weight` counts as under
  /// way until then.
  Future<const Peer*> ask_key(Pe pe, std::size_t weight);

  /// Has the PE's CPU do the operation, and wake those who wait on its part.
  void ask_word(Pe pe, const Answer& answer, std::size_t offset, const WordOp& op);
  /// Sends nothing to a PE that is far behind with these. Its waiters look by themselves.
  void wake_waiters_on(Pe pe);

  /// For a Completion, which runs under the channel's lock, to pass to `Rma::complete_later`.
  [[nodiscard]] Registry::OwnMessage prepare_answer(const Answer& answer) const;

  void wait_until(FunctionRef<bool()> reached);

  void on_control_message(Pe source, Reader& in) override;
  void retire() noexcept override;

 private:
  enum class Verb : std::uint8_t { ask_key, key, word, answer, wake, wake_and_answer };

  struct KeyWaiter;
  class WakeAnswer;

  /// The part as some peers reach it. Only the thread that listed the first asker uses the
  /// segments, so no other waits while it registers them.
  struct Exposure {
    std::unique_ptr<Segment> segment;
    std::unique_ptr<Segment> atomics_segment;
    std::vector<Pe> askers;  // under `guard_`
  };

  void send(Pe pe, Verb verb, Payload payload);
  void wake();
  void give_key(Pe pe);
  void take_key(Pe pe, Reader& in);

  WindowPart& part_;
  const HeapBlock block_;

  Exposure within_host_;
  Exposure to_network_;

  SpinLock guard_{LockRank::object_service};
  std::unordered_map<Pe, Peer> peers_ LAMELLAR_GUARDED_BY(guard_);
  std::unordered_map<Pe, std::vector<KeyWaiter*>> key_waiters_ LAMELLAR_GUARDED_BY(guard_);
  std::unordered_map<Pe, std::size_t> unanswered_wakes_ LAMELLAR_GUARDED_BY(guard_);
  WaitQueue waiters_ LAMELLAR_GUARDED_BY(guard_);
};

/// Waits, or has the caller wait later, while too many operations are under way.
void wait_for_room(Registry& registry);

/// The peer of a place, after a wait for its key if need be. Null where that may not be waited for.
const Window::Peer* await_peer(Place place);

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

}  // namespace lamellar::detail
