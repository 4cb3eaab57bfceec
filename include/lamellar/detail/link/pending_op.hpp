#pragma once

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

  PendingOp(const PendingOp&) = delete;
  PendingOp& operator=(const PendingOp&) = delete;
  virtual ~PendingOp() { retire(); }

  [[nodiscard]] OpToken token() const noexcept { return token_; }

 protected:
  explicit PendingOp(Kind kind);

  /// Leaves the table before its destruction, once no more answers can come.
  void retire() noexcept {
    if (token_ != OpToken{}) leave_table();
  }

 private:
  void leave_table() noexcept;

  OpToken token_;
};

}  // namespace lamellar::detail
