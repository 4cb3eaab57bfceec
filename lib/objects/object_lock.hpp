#pragma once

#include <functional>
#include <optional>

#include <lamellar/detail/hold.hpp>
#include <lamellar/future.hpp>

// An object's lock as operations use it: they queue for it, and never suspend.
namespace lamellar::detail {

/// How the calling task holds the lock, if it does.
std::optional<Access> own_access(Object& object);

/// Whether no guard on this PE keeps out an operation that reads, or one that writes.
bool admits_operation(Object& object, Access access);

/// Calls `start` in a task once it has the lock, and lets go when the future that it gives is
/// ready. A request that is `urgent` passes those that wait.
Future<void> under_lock(Object& object, LockScope scope, Access access, bool urgent,
                        std::function<Future<void>()> start);

}  // namespace lamellar::detail
