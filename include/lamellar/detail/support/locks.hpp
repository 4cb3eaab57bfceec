// The runtime's own locks. They belong to threads, so no task may suspend while it holds one.
#pragma once

#include <atomic>
#include <concepts>
#include <mutex>

#include <lamellar/detail/support/checks.hpp>
#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/detail/support/thread_annotations.hpp>

namespace lamellar::detail {

/// Tells the CPU that this is a spin loop.
inline void cpu_relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  // `yield` takes no time on cores with one thread, so a counted spin would end at once.
  asm volatile("isb");
#endif
}

/// The mechanism of a SpinLock. It unlocks with a plain store. A waiter gives up its CPU after a
/// moment, because the holder may be a thread that it preempted.
class SpinFlag {
 public:
  /// Calls `meanwhile`, if there is one, between its tries.
  [[gnu::always_inline]] void lock(std::invocable auto... meanwhile) noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      lock_contended(meanwhile...);
    }
  }
  bool try_lock() noexcept {
    return !held_.load(std::memory_order_relaxed) &&
           !held_.exchange(true, std::memory_order_acquire);
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  LAMELLAR_EXPORT void lock_contended() noexcept;
  LAMELLAR_EXPORT void lock_contended(FunctionRef<void()> meanwhile) noexcept;

  // Taking it acquires what the last holder released; the relaxed look only spares a write. Neither
  // end is a full fence, as the exchange happens to be on x86.
  std::atomic<bool> held_{false};
};

/// A lock with a place in the order of locks, which a build with checks enforces.
template <class Native>
class LAMELLAR_CAPABILITY RankedLock {
 public:
  constexpr RankedLock() noexcept = default;
  constexpr explicit RankedLock(LockRank rank) noexcept : rank_(rank) {}

  /// A spin lock may be given work to do while another thread holds it.
  [[gnu::always_inline]] void lock(std::invocable auto... meanwhile) noexcept LAMELLAR_ACQUIRE() {
    if constexpr (has_checks) held_locks::check_order(this, rank_);
    native_.lock(meanwhile...);
    if constexpr (has_checks) held_locks::add(this, rank_);
  }

  /// It cannot deadlock, so it may come in any order.
  [[nodiscard]] bool try_lock() noexcept LAMELLAR_TRY_ACQUIRE(true) {
    if (!native_.try_lock()) return false;
    if constexpr (has_checks) held_locks::add(this, rank_);
    return true;
  }

  void unlock() noexcept LAMELLAR_RELEASE() {
    if constexpr (has_checks) held_locks::remove(this);
    native_.unlock();
  }

  [[nodiscard]] LockRank rank() const noexcept { return rank_; }

  /// For a lambda or a callback, where the compiler cannot see that its caller holds the lock.
  void assert_held() const noexcept LAMELLAR_ASSERT_CAPABILITY() {
    LAMELLAR_ASSERT(held_locks::contains(this));
  }

 private:
  Native native_;
  const LockRank rank_ = LockRank::leaf;
};

/// For short sections.
using SpinLock = RankedLock<SpinFlag>;

/// For sections that may make system calls. A waiter sleeps in the kernel.
using ThreadMutex = RankedLock<std::mutex>;

/// Like `std::unique_lock`, which has no annotations in libstdc++.
template <class Lock>
class LAMELLAR_SCOPED_CAPABILITY ScopedLock {
 public:
  [[gnu::always_inline]] explicit ScopedLock(Lock& lock) noexcept LAMELLAR_ACQUIRE(lock)
      : lock_(lock) {
    lock.lock();
  }
  ScopedLock(Lock& lock, std::adopt_lock_t /*tag*/) noexcept LAMELLAR_REQUIRES(lock)
      : lock_(lock) {}
  ScopedLock(const ScopedLock&) = delete;
  ScopedLock& operator=(const ScopedLock&) = delete;
  ~ScopedLock() LAMELLAR_RELEASE() {
    if (owns_) lock_.unlock();
  }

  void lock() noexcept LAMELLAR_ACQUIRE() {
    lock_.lock();
    owns_ = true;
  }
  void unlock() noexcept LAMELLAR_RELEASE() {
    owns_ = false;
    lock_.unlock();
  }

 private:
  Lock& lock_;
  bool owns_ = true;
};

}  // namespace lamellar::detail
