#pragma once

#include <cstdint>

#include <lamellar/detail/messaging/reply.hpp>

#include "lib/link/pending_ops.hpp"

namespace lamellar::detail {

// Bits of a token, which the table of pending operations leaves free.
inline constexpr std::uint64_t error_bit = 1;   ///< The reply holds an exception's text.
inline constexpr std::uint64_t callee_bit = 2;  ///< It begins with the rank that it answers for.

void run_flagged_reply(Reader& in, std::uint64_t token, Pe source, Pe rank);

/// Gives the next reply to the operation that waits for it. `rank` is that of the world PE
/// `source`.
[[gnu::always_inline]] inline void run_reply(Reader& in, Pe source, Pe rank) {
  const auto token = decode<std::uint64_t>(in);
  if ((token & (error_bit | callee_bit)) != 0) [[unlikely]] {
    return run_flagged_reply(in, token, source, rank);
  }
  AnsweredOp(OpToken{token}).as<ReplySink>().on_reply(in, rank);
}

}  // namespace lamellar::detail
