#pragma once

#include <cstdint>
#include <utility>

#include <lamellar/detail/objects/object.hpp>
#include <lamellar/detail/support/function_ref.hpp>

// The readers-writer locks of Darcs and arrays.
namespace lamellar::detail {

/// Whether each member has a lock of its own, or all share one.
enum class LockScope : std::uint8_t {
  pe,
  pe_in_turn,  ///< Strictly in order, so that an operation can queue for it with no task.
  team,
};

enum class Access : std::uint8_t {
  read,
  write,
  collective_write,  ///< Every member calls, and the lock is free again when all have let go.
  operate,  ///< Excludes guards, but not other operations, which exclude each other themselves.
};

/// Gives the object a lock, if it has none. Every member does so before any takes it.
LAMELLAR_EXPORT void add_lock(Object& object);

struct HeldLock;

/// Holds an object's lock, and a handle to the object.
class LAMELLAR_EXPORT ObjectLockGuard {
 public:
  /// Waits for the lock. Throws Error if this task holds it already, unless both holds only read.
  ObjectLockGuard(const Handle& handle, LockScope scope, Access access);
  ObjectLockGuard(ObjectLockGuard&& other) noexcept;
  ObjectLockGuard& operator=(ObjectLockGuard other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(held_, other.held_);
    return *this;
  }
  ~ObjectLockGuard() { release(); }

  void release() noexcept;

  /// Runs `work`, for which the calling task counts as holding the lock too.
  void lend(FunctionRef<void()> work) const;

  /// Empty once released or moved from.
  [[nodiscard]] const Handle& handle() const noexcept { return handle_; }

 private:
  Handle handle_;
  HeldLock* held_ = nullptr;
};

}  // namespace lamellar::detail
