#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <lamellar/detail/messaging/team_state.hpp>
#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/function_ref.hpp>

namespace lamellar::detail {

/// How many locks a large container's part is divided among; a power of two.
LAMELLAR_EXPORT std::size_t count_locks(const TeamState& team);

/// Copying a larger message would cost more than its lock.
inline constexpr std::size_t largest_grouped = 256;

/// Messages of one size that have arrived, each of which begins with its container's id. Only the
/// caller may be reading them.
struct FixedMessages {
  const std::byte* data;
  std::size_t count;
  std::size_t size;
};

/// Reorders those that are for the same container as the first, so that a worker takes each of its
/// locks once. Those under one lock keep their order. `find_locks` gets a number to set for each.
LAMELLAR_EXPORT void group_by_lock(FixedMessages messages, std::size_t num_locks,
                                   FunctionRef<void(std::span<std::uint8_t>)> find_locks);

/// The same where their sizes differ.
struct VariedMessages {
  const std::byte* data;
  std::size_t count;
};

struct MessageAndLock {
  std::uint32_t size;
  std::uint8_t lock;
};

/// `describe` gets an element for each message. It sets those that are to be reordered, from the
/// first on, and gives their number.
LAMELLAR_EXPORT void group_by_lock(VariedMessages messages, std::size_t num_locks,
                                   FunctionRef<std::size_t(std::span<MessageAndLock>)> describe);

}  // namespace lamellar::detail
