#pragma once

#include <cstdint>
#include <utility>

#include <lamellar/detail/export.hpp>
#include <lamellar/detail/spin_lock.hpp>

namespace lamellar::detail {

class Critical;

LAMELLAR_EXPORT extern constinit thread_local Critical* current_critical
    [[gnu::tls_model("initial-exec")]];

/// A scope in which the user's code runs under a spin lock. What it sends is buffered without a
/// wait for credit, and no other handler runs on the thread.
class Critical {
 public:
  /// What happens if that code waits.
  enum class Waits : std::uint8_t { are_refused, unlock };

  explicit Critical(Waits waits = Waits::are_refused) noexcept : waits_(waits) {
    current_critical = this;
  }
  Critical(const Critical&) = delete;
  Critical& operator=(const Critical&) = delete;
  ~Critical() {
    if (held_ != nullptr) held_->unlock();
    current_critical = nullptr;
  }

  /// Takes a lock in place of the one before, unless it is the same.
  void hold(SpinLock& lock) noexcept {
    if (held_ == &lock) return;
    if (held_ != nullptr) held_->unlock();
    lock.lock();
    held_ = &lock;
  }

  /// Throws Error where the caller may not wait.
  static void check_wait() {
    if (current_critical != nullptr && current_critical->waits_ == Waits::are_refused)
        [[unlikely]] {
      throw_wait();
    }
  }

  /// Leaves the caller's scope, if it is in one, for the time of a wait.
  class Pause {
   public:
    Pause() noexcept : paused_(std::exchange(current_critical, nullptr)) {
      if (paused_ != nullptr && paused_->held_ != nullptr) paused_->held_->unlock();
    }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() {
      if (paused_ != nullptr && paused_->held_ != nullptr) paused_->held_->lock();
      current_critical = paused_;
    }

   private:
    Critical* paused_;
  };

 private:
  [[noreturn]] LAMELLAR_EXPORT static void throw_wait();

  SpinLock* held_ = nullptr;
  Waits waits_;
};

}  // namespace lamellar::detail
