#pragma once

#include "lib/support/sanitizers.hpp"

/// What a thread did before it sent a message happens before whatever that message causes to come
/// back, on any thread and by any path. The order runs through other processes, where
/// ThreadSanitizer cannot follow it, so these tell it. They are empty in other builds.
namespace lamellar::detail::causality {

LAMELLAR_TSAN(inline char other_processes;)

inline void before_sending() noexcept { LAMELLAR_TSAN(__tsan_release(&other_processes)); }
inline void after_receiving() noexcept { LAMELLAR_TSAN(__tsan_acquire(&other_processes)); }

}  // namespace lamellar::detail::causality
