#pragma once

#include <atomic>
#include <cstddef>

#include <lamellar/detail/support/word_op.hpp>

namespace lamellar::detail {

template <class Word>
std::uint64_t perform_as(std::byte* at, const WordOp& op) {
  const std::atomic_ref word(*reinterpret_cast<Word*>(at));
  const auto operand = static_cast<Word>(op.operand);
  if (op.kind == WordOp::Kind::add) return word.fetch_add(operand);
  if (op.kind == WordOp::Kind::swap) return word.exchange(operand);
  auto seen = static_cast<Word>(op.expected);
  word.compare_exchange_strong(seen, operand);
  return seen;
}

/// Gives the previous value of the word, which is in this process's address space.
inline std::uint64_t perform(std::byte* at, const WordOp& op) {
  return op.width == sizeof(std::uint32_t) ? perform_as<std::uint32_t>(at, op)
                                           : perform_as<std::uint64_t>(at, op);
}

}  // namespace lamellar::detail
