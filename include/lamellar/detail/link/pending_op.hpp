#pragma once

#include <atomic>
#include <cstdint>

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
  /// Its atomics are relaxed. A token leaves and comes back under the channel's lock, which
  /// publishes the slot to the thread that gets the answer, and `kind` is only counted for reports.
  struct Slot {
    /// The token of the slot's operation. A free slot holds the token that its next one will get.
    std::atomic<std::uint64_t> token{0};
    PendingOp* op = nullptr;
    Slot* next_free = nullptr;
    std::atomic<Kind> kind{Kind::unlisted};
    bool is_owned = false;
  };

  PendingOp(const PendingOp&) = delete;
  PendingOp& operator=(const PendingOp&) = delete;
  virtual ~PendingOp() { retire(); }

  [[nodiscard]] OpToken token() const noexcept {
    return OpToken{slot_->token.load(std::memory_order_relaxed)};
  }

 protected:
  explicit PendingOp(Kind kind);

  /// Leaves the table before its destruction, once no more answers can come.
  void retire() noexcept {
    if (slot_ != nullptr) leave_table();
  }

 private:
  void leave_table() noexcept;

  Slot* slot_;
};

}  // namespace lamellar::detail
