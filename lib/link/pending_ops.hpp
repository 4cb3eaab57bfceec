#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include <lamellar/detail/link/pending_op.hpp>

namespace lamellar::detail {

/// The operation that an answer is for, while that answer is handled. One that the table owns is
/// destroyed at the end.
class AnsweredOp {
 public:
  /// Throws Error if the token names none.
  explicit AnsweredOp(OpToken token);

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
