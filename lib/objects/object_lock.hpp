#pragma once

#include <functional>
#include <optional>

#include <lamellar/detail/objects/object_lock_guard.hpp>
#include <lamellar/future.hpp>

#include "lib/objects/lock_backlog.hpp"

// An object's lock as operations use it: they queue for it, and never suspend.
namespace lamellar::detail {

/// How the calling task holds the lock, if it does.
std::optional<Access> own_access(Object& object);

/// Whether no guard on this PE keeps out an operation that reads, or one that writes.
bool admits_operation(Object& object, Access access);

/// What an operation that has to wait for the lock is charged with; see LockBacklog.
struct QueuedOperation {
  LockScope scope;
  Access access;
  Priority priority;
  Pe source;          ///< The world PE that sent it here, which may be this one.
  std::size_t bytes;  ///< The size of the data that it keeps while it waits.
};

/// Calls `start` in a task once it has the lock, and lets go when the future that it gives is
/// ready.
Future<void> under_lock(Object& object, const QueuedOperation& operation,
                        std::function<Future<void>()> start);

}  // namespace lamellar::detail
