#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include <lamellar/darc.hpp>

namespace lamellar {

/// Holds the lock of a read-write Darc, and reaches this PE's value, which is const for a reader.
/// It may be held across any runtime call, and keeps the object alive. Name the guard: a reference
/// taken from a temporary outlives the lock.
template <class Value>
class [[nodiscard]] DarcGuard {
 public:
  DarcGuard(const detail::Handle& darc, detail::LockScope scope, detail::Access access)
      : guard_(darc, scope, access) {}

  /// Throws Error once the guard has been unlocked or moved from.
  Value& operator*() const {
    return detail::part_of<detail::DarcPart<std::remove_const_t<Value>>>(guard_.handle()).value;
  }
  Value* operator->() const { return std::addressof(**this); }

  /// Lets go before the guard ends, and leaves it empty.
  void unlock() noexcept { guard_.release(); }

 private:
  detail::ObjectLockGuard guard_;
};

/// A Darc whose values are reached through a readers-writer lock, on which no writer starves. Use
/// it as LocalRwDarc or GlobalRwDarc. Taking the lock waits. A task that holds a guard may take
/// another only if both read; anything else throws Error.
template <class T, detail::LockScope Scope>
class RwDarc final : public detail::DarcBase<T> {
 public:
  using detail::DarcBase<T>::DarcBase;

  DarcGuard<const T> read(detail::Where where = detail::Where::current()) const {
    const detail::WaitSite site("a Darc's read", where);
    return {*this, Scope, detail::Access::read};
  }
  DarcGuard<T> write(detail::Where where = detail::Where::current()) const {
    const detail::WaitSite site("a Darc's write", where);
    return {*this, Scope, detail::Access::write};
  }

  /// Collective. Every member may write its own value, and nobody else gets the lock until all have
  /// let go.
  DarcGuard<T> collective_write(detail::Where where = detail::Where::current()) const
    requires(Scope == detail::LockScope::team)
  {
    const detail::WaitSite site("collective_write", where);
    return {*this, Scope, detail::Access::collective_write};
  }
};

/// Each PE's value has a lock of its own.
template <class T>
using LocalRwDarc = RwDarc<T, detail::LockScope::pe>;

/// One lock covers the values of all members.
template <class T>
using GlobalRwDarc = RwDarc<T, detail::LockScope::team>;

/// Collective, as `make_darc`.
template <class T, class... Args>
  requires detail::MadeFrom<T, Args...>
[[nodiscard]] LocalRwDarc<T> make_local_rw_darc(const Team& team, Args&&... args) {
  return LocalRwDarc<T>(
      detail::create_darc<T>(team, detail::Call::make_local_rw_darc, std::forward<Args>(args)...));
}

/// Collective, as `make_darc`.
template <class T, class... Args>
  requires detail::MadeFrom<T, Args...>
[[nodiscard]] GlobalRwDarc<T> make_global_rw_darc(const Team& team, Args&&... args) {
  return GlobalRwDarc<T>(
      detail::create_darc<T>(team, detail::Call::make_global_rw_darc, std::forward<Args>(args)...));
}

}  // namespace lamellar
