#pragma once

#include <lamellar/detail/containers/array_part.hpp>
#include <lamellar/detail/messaging/delivery.hpp>
#include <lamellar/error.hpp>

#include "backends/lamella.hpp"
#include "lib/objects/object_lock.hpp"

namespace lamellar::detail {

/// Whether the calling task holds a read guard, beside which it may start reads. Throws Error if it
/// holds one that the operation could wait for, or that another PE's operation could meanwhile.
inline bool check_own_guard(ArrayPart& part, Access access) {
  const std::optional<Access> held = has_guards(part.kind) ? own_access(part) : std::nullopt;
  if (held && (held != Access::read || access != Access::read)) {
    throw Error(
        "this task holds a guard of the array, or is in a loop over it, and the operation could "
        "deadlock with that; let go of it first");
  }
  return held.has_value();
}

/// On a LocalLockArray, reads pass the writes that wait: a guard's holder may be the reader.
constexpr Priority priority_on_owner(Access access) {
  return access == Access::read ? Priority::urgent : Priority::in_turn;
}

/// How an operation from that world PE waits for a LocalLockArray's lock.
constexpr QueuedOperation queued_on_owner(Access access, Pe source, std::size_t bytes) {
  return {LockScope::pe_in_turn, access == Access::read ? Access::read : Access::operate,
          priority_on_owner(access), source, bytes};
}

/// Queues an operation for a GlobalLockArray's lock, first waiting if too many are queued.
inline Future<void> under_team_lock(ArrayPart& part, Access access, bool holds_guard,
                                    std::size_t bytes, std::function<Future<void>()> start) {
  const Pe my_pe = part.registry().world().my_rank;
  const Priority priority = holds_guard ? Priority::urgent : Priority::in_turn;
  LockBacklog::of(part).wait_for_room(my_pe, priority);
  return under_lock(part, {LockScope::team, access, priority, my_pe, bytes}, std::move(start));
}

/// Keeps a copy of posts until the guard that is in their way has gone, and gives it to `apply`.
void queue_posts(Delivery& delivery, ArrayPart& part, Bytes messages,
                 std::function<void(Bytes)> apply);

/// Names the program's code that runs under a part's lock.
inline constexpr const char* element_code = "an operator of an array's elements";

/// Calls `apply` under the lock of that stripe. False, having done nothing, if a guard on this PE
/// is in the way. One that is granted meanwhile waits for the part's lock.
template <std::invocable Apply>
bool try_apply(ArrayPart& part, Access access, Apply apply, std::size_t stripe = 0) {
  const ScopedLock lock(part.lock[stripe]);
  if (part.kind == ArrayKind::local_lock && !admits_operation(part, access)) return false;
  const NoRuntimeCalls scope(element_code);
  apply();
  return true;
}

}  // namespace lamellar::detail
