#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <lamellar/detail/support/export.hpp>

namespace lamellar::detail {

/// Names a PendingOp in a message: its slot in the process's table, and how often that slot has
/// been used. The two lowest bits are zero, and free for a protocol's flags.
enum class OpToken : std::uint64_t {};

/// Something on this PE that waits for an answer from another. A message never carries its address,
/// so a stale or damaged answer is an error and not a write to freed memory.
class LAMELLAR_EXPORT PendingOp {
 public:
  /// What a stall report calls it.
  enum class Kind : std::uint8_t { unlisted, request, lock, transfer, atomic, batch };

  /// An entry of the table.
  /// Its atomics are relaxed. A token leaves and comes back under the channel's or a fastbox's
  /// lock, which publishes the slot to the thread that gets the answer. Only reports read `kind`.
  struct Slot {
    /// The token of the slot's operation. A free slot holds the token that its next one will get.
    std::atomic<std::uint64_t> token{0};
    PendingOp* op = nullptr;
    Slot* next_free = nullptr;
    std::atomic<Kind> kind{Kind::unlisted};
    bool is_owned = false;
  };

  struct FreeSlots {
    Slot* first = nullptr;
    std::size_t count = 0;
  };

  /// A token is, from the top, a generation of 32 bits, a slot's number of 30 and two zeros.
  static constexpr std::uint64_t one_generation = std::uint64_t{1} << 32;
  /// Slots move between a thread and the table in lists of this length, so that it rarely locks.
  static constexpr std::size_t slots_per_list = 256;

  PendingOp(const PendingOp&) = delete;
  PendingOp& operator=(const PendingOp&) = delete;
  virtual ~PendingOp() { retire(); }

  [[nodiscard]] OpToken token() const noexcept {
    return OpToken{slot_->token.load(std::memory_order_relaxed)};
  }

 protected:
  explicit PendingOp(Kind kind) : slot_(own_slots_.first) {
    if (slot_ == nullptr) [[unlikely]] {
      slot_ = refill_own_slots();
    }
    own_slots_ = {slot_->next_free, own_slots_.count - 1};
    slot_->op = this;
    slot_->is_owned = false;
    slot_->kind.store(kind, std::memory_order_relaxed);
  }

  /// Leaves the table before its destruction, once no more answers can come.
  void retire() noexcept {
    if (slot_ == nullptr) return;
    Slot& slot = *std::exchange(slot_, nullptr);
    const std::uint64_t next = slot.token.load(std::memory_order_relaxed) + one_generation;
    // Generation 0 is skipped, so that no token is 0.
    slot.token.store(next < one_generation ? next + one_generation : next,
                     std::memory_order_relaxed);
    slot.kind.store(Kind::unlisted, std::memory_order_relaxed);
    if (own_slots_.count % (2 * slots_per_list) == 0) [[unlikely]] {
      trim_own_slots();
    }
    slot.next_free = own_slots_.first;
    own_slots_ = {&slot, own_slots_.count + 1};
  }

 private:
  /// Gives the first.
  static Slot* refill_own_slots();
  /// When a thread's list is empty or too long.
  static void trim_own_slots() noexcept;

  [[gnu::tls_model("initial-exec")]] static constinit thread_local FreeSlots own_slots_;

  Slot* slot_;
};

}  // namespace lamellar::detail
