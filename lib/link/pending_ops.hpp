#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <lamellar/detail/link/pending_op.hpp>

namespace lamellar::detail {

inline constexpr unsigned token_flag_bits = 2;
inline constexpr std::size_t slots_per_chunk = 4096;

/// The table of pending operations. Chunks are never freed, so that a look-up needs no lock. The
/// release of a chunk's address publishes its slots to those who acquire it.
using SlotChunks = std::array<std::atomic<PendingOp::Slot*>,
                              (PendingOp::one_generation >> token_flag_bits) / slots_per_chunk>;
extern constinit SlotChunks slot_chunks;

/// Null for a number that no slot has.
inline PendingOp::Slot* slot_of(OpToken token) noexcept {
  const std::uint64_t number =
      (static_cast<std::uint64_t>(token) % PendingOp::one_generation) >> token_flag_bits;
  PendingOp::Slot* const chunk =
      slot_chunks[number / slots_per_chunk].load(std::memory_order_acquire);
  return chunk != nullptr ? &chunk[number % slots_per_chunk] : nullptr;
}

[[noreturn]] void throw_unknown_token(OpToken token);

/// The operation that an answer is for, while that answer is handled. One that the table owns is
/// destroyed at the end.
class AnsweredOp {
 public:
  /// Throws Error if the token names none.
  explicit AnsweredOp(OpToken token) {
    const PendingOp::Slot* const slot = slot_of(token);
    if (slot == nullptr ||
        slot->token.load(std::memory_order_relaxed) != static_cast<std::uint64_t>(token))
      throw_unknown_token(token);
    op_ = slot->op;
    if (slot->is_owned) owned_.reset(op_);
  }

  template <class Op>
  [[nodiscard]] Op& as() const noexcept {
    return static_cast<Op&>(*op_);
  }

 private:
  PendingOp* op_;
  std::unique_ptr<PendingOp> owned_;
};

/// Has the table own an operation that gets exactly one answer. Call it before that can come.
void give_to_table(std::unique_ptr<PendingOp> op) noexcept;

/// How many operations are pending, by their kind.
std::array<std::size_t, 6> count_pending_ops();

}  // namespace lamellar::detail
