#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <vector>

#include "lib/collectives/plan.hpp"
#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {

/// The collectives of one group on one PE. Each takes its number when it is called, and is then
/// advanced by the messages that arrive, so it never needs its caller's thread.
class Collectives {
 public:
  Collectives(Messenger& messenger, Group& group, std::size_t barrier_partners);

  void start(Collective& collective, Signature signature, Pattern pattern, Waiting waiting);
  void on_message(Pe source, Reader& in);

 private:
  /// Begins every message; with a value of 8 bytes the whole command still fits one cache line.
  struct Step {
    std::uint64_t size;
    std::uint32_t number;
    std::uint16_t type;
    Call call;
    std::uint8_t round;

    [[nodiscard]] Signature signature() const { return {size, type, call}; }
  };

  /// A step that came before its round began here. It keeps a pin on what its value refers to.
  struct Early {
    Step step;
    Pe rank;
    std::string value;
    std::vector<Pin> pins;
  };

  struct Slot {
    Collective* collective = nullptr;  // null until this PE calls it
    const Plan* plan = nullptr;
    Signature signature;
    Waiting waiting = Waiting::at_once;
    std::size_t round = 0;
    std::size_t awaited = 0;
    bool ended = false;
    std::exception_ptr error;
    std::vector<Early> early;
  };

  using Lock = std::unique_lock<SpinLock>;

  Slot& slot(std::uint32_t number);
  void double_slots();
  void begin_round(std::uint32_t number, Slot& slot);
  void accept(Slot& slot, const Step& step, Pe rank, Reader& value) const;
  void advance(std::uint32_t number, Slot& slot, Lock& lock);
  void abort(std::uint32_t number, Slot& slot);
  void end(Slot& slot, Lock& lock);

  Messenger& messenger_;
  Group& group_;
  const Plan dissemination_;
  const Plan doubling_;

  SpinLock lock_;
  std::uint32_t next_ = 0;
  std::uint32_t oldest_ = 0;  // all before it have ended
  std::uint32_t slot_mask_ = 3;
  std::vector<Slot> slots_;  // a ring, by number
};

/// Hands each collective message to the group that it was sent on.
class CollectiveService final : public Service {
 public:
  void on_message(Pe source, Reader& in) override { in.group->collectives->on_message(source, in); }
};

// Both first send what any thread has buffered.
void barrier(Group& group, Signature signature);
Future<void> async_barrier(Group& group);

}  // namespace lamellar::detail
