#pragma once

#include <cstddef>

#include <lamellar/detail/messaging/team_state.hpp>

namespace lamellar::detail {

/// How many threads the runtime has on this PE: the workers, and those that stand in for them.
LAMELLAR_EXPORT std::size_t count_threads(const TeamState& team) noexcept;

inline constexpr std::size_t users_thread = ~std::size_t{0};

/// The calling thread's place among those, or `users_thread`.
LAMELLAR_EXPORT extern constinit thread_local std::size_t current_thread_index
    [[gnu::tls_model("initial-exec")]];

/// Serves messages and waits for credit, as the sends of a NoSuspendScope would have.
LAMELLAR_EXPORT void catch_up(const TeamState& team);

}  // namespace lamellar::detail
