// What a build with `-Dchecks=true` verifies as it runs. A failed check ends the job.
#pragma once

#include <cstdint>

#include <lamellar/detail/support/export.hpp>

namespace lamellar::detail {

#ifdef LAMELLAR_CHECKS
inline constexpr bool has_checks = true;
#else
inline constexpr bool has_checks = false;
#endif

/// The order of the runtime's locks. A thread may wait for a lock only if it is later in this list
/// than all that the thread holds. docs/architecture.md says what each one guards.
enum class LockRank : std::uint8_t {
  stall_observer,
  liveness_listener,
  straggler_probe,
  user_values,
  array_part,
  update_log,
  collectives,
  user_buffers,
  elements,
  condition_variable,
  object_service,
  registry,
  batcher,
  channel,
  network,
  team_table,
  shared_track,
  leaf,  ///< No other lock is taken under it.
};

/// The locks of the calling thread.
namespace held_locks {

/// Before a wait for a lock: fails if the thread holds it already, or holds a later one.
LAMELLAR_EXPORT void check_order(const void* lock, LockRank rank) noexcept;
LAMELLAR_EXPORT void add(const void* lock, LockRank rank) noexcept;
/// Ignores a lock that is not listed, which code compiled without checks may have taken.
LAMELLAR_EXPORT void remove(const void* lock) noexcept;
LAMELLAR_EXPORT bool contains(const void* lock) noexcept;
LAMELLAR_EXPORT bool empty() noexcept;

}  // namespace held_locks

[[noreturn]] LAMELLAR_EXPORT void fail_assertion(const char* condition, const char* file,
                                                 int line) noexcept;

}  // namespace lamellar::detail

/// States an invariant of the runtime. Without checks the condition is compiled but not evaluated.
#define LAMELLAR_ASSERT(condition)                \
  (!::lamellar::detail::has_checks || (condition) \
       ? void()                                   \
       : ::lamellar::detail::fail_assertion(#condition, __FILE__, __LINE__))
