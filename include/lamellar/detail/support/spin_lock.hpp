#pragma once

#include <atomic>

#include <lamellar/detail/support/export.hpp>

namespace lamellar::detail {

/// Tells the CPU that this is a spin loop.
inline void cpu_relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// A lock for short sections that never suspend. It unlocks with a plain store. A waiter gives
/// up its CPU after a moment, because the holder may be a thread that it preempted.
class SpinLock {
 public:
  void lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      lock_contended();
    }
  }
  bool try_lock() noexcept {
    return !held_.load(std::memory_order_relaxed) &&
           !held_.exchange(true, std::memory_order_acquire);
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  LAMELLAR_EXPORT void lock_contended() noexcept;

  std::atomic<bool> held_{false};
};

}  // namespace lamellar::detail
