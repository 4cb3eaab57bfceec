#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/locks.hpp>

namespace lamellar::detail {

class NoSuspendScope;
struct Outbox;

LAMELLAR_EXPORT extern constinit thread_local NoSuspendScope* current_no_suspend_scope
    [[gnu::tls_model("initial-exec")]];

/// This thread's outboxes, by world PE, on the lane that the running code sends on. Null on the
/// grid, on a thread that the user made or that has not sent yet, and where nothing may be sent.
LAMELLAR_EXPORT extern constinit thread_local Outbox* current_outboxes
    [[gnu::tls_model("initial-exec")]];

/// Lets the sends in a loop's body wait for credit, with the lock released and the loop's entry
/// still its own. A visit of that entry would then hold up the messages behind it, so it ends the
/// wait, and there is no other until the body returns.
struct Reservation {
  bool is_held = false;  ///< Under the scope's lock.
  std::atomic<bool> is_wanted{false};
};

/// A scope in which the user's code runs under a spin lock. What it sends is buffered without a
/// wait for credit, and no other handler runs on the thread.
class NoSuspendScope {
 public:
  /// What that code may do.
  enum class Allows : std::uint8_t {
    nothing,  ///< See NoRuntimeCalls.
    sends,
    waits,  ///< The lock is released for the time of each wait.
  };

  explicit NoSuspendScope(Allows allows = Allows::sends,
                          const char* what = "a visitor or a ParameterServer's update",
                          Reservation* reservation = nullptr) noexcept
      : outer_(std::exchange(current_no_suspend_scope, this)),
        what_(what),
        reservation_(reservation),
        allows_(allows) {}
  NoSuspendScope(const NoSuspendScope&) = delete;
  NoSuspendScope& operator=(const NoSuspendScope&) = delete;
  ~NoSuspendScope() LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
    if (held_ != nullptr) held_->unlock();
    current_no_suspend_scope = outer_;
  }

  /// Takes a lock in place of the one before, unless it is the same. `meanwhile` is for its `lock`.
  void hold(SpinLock& lock,
            std::invocable auto... meanwhile) noexcept LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
    if (held_ == &lock) return;
    if (held_ != nullptr) held_->unlock();
    lock.lock(meanwhile...);
    held_ = &lock;
  }

  void let_go() noexcept LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
    if (held_ != nullptr) std::exchange(held_, nullptr)->unlock();
  }

  /// Null unless this is a loop's scope.
  [[nodiscard]] Reservation* reservation() const noexcept { return reservation_; }

  /// Whether the caller runs under a lock of that rank or a later one, and so may take no such
  /// lock.
  [[nodiscard]] static bool forbids(LockRank rank) noexcept {
    const NoSuspendScope* const scope = current_no_suspend_scope;
    return scope != nullptr && scope->held_ != nullptr && scope->held_->rank() >= rank;
  }

  [[nodiscard]] static bool may_wait() noexcept {
    return current_no_suspend_scope == nullptr ||
           current_no_suspend_scope->allows_ == Allows::waits;
  }
  [[nodiscard]] static bool may_send() noexcept {
    return current_no_suspend_scope == nullptr ||
           current_no_suspend_scope->allows_ != Allows::nothing;
  }

  /// Throws Error where the caller may not wait.
  static void check_wait() {
    if (!may_wait()) [[unlikely]] {
      throw_refusal();
    }
  }
  /// Throws Error where the caller may not send.
  static void check_send() {
    if (!may_send()) [[unlikely]] {
      throw_refusal();
    }
  }

  /// Leaves the caller's scope, if it is in one, for the time of a wait.
  class Pause {
   public:
    Pause() noexcept LAMELLAR_NO_THREAD_SAFETY_ANALYSIS
        : paused_(std::exchange(current_no_suspend_scope, nullptr)) {
      if (paused_ != nullptr && paused_->held_ != nullptr) {
        is_unlisted_ = has_checks && !held_locks::contains(paused_->held_);
        paused_->held_->unlock();
      }
      LAMELLAR_ASSERT(held_locks::empty());
    }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
      if (paused_ != nullptr && paused_->held_ != nullptr) paused_->held_->lock();
      if (has_checks && is_unlisted_) held_locks::remove(paused_->held_);
      current_no_suspend_scope = paused_;
    }

   private:
    NoSuspendScope* paused_;
    bool is_unlisted_ = false;  // the program, compiled without checks, will release the lock
  };

 private:
  [[noreturn]] LAMELLAR_EXPORT static void throw_refusal();

  NoSuspendScope* const outer_;
  const char* const what_;
  Reservation* const reservation_;
  SpinLock* held_ = nullptr;
  const Allows allows_;
};

/// A scope for user code that the runtime calls while its own state is half changed, such as
/// `serialize`. A send or a wait there throws Error.
class NoRuntimeCalls {
 public:
  /// `what` is a literal that names the code in the error.
  explicit NoRuntimeCalls(const char* what) noexcept
      : scope_(NoSuspendScope::Allows::nothing, what),
        outboxes_(std::exchange(current_outboxes, nullptr)) {}
  NoRuntimeCalls(const NoRuntimeCalls&) = delete;
  NoRuntimeCalls& operator=(const NoRuntimeCalls&) = delete;
  ~NoRuntimeCalls() { current_outboxes = outboxes_; }

 private:
  NoSuspendScope scope_;
  Outbox* const outboxes_;
};

}  // namespace lamellar::detail
