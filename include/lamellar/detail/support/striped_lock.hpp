#pragma once

#include <array>
#include <cstddef>

#include <lamellar/detail/support/locks.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>

namespace lamellar::detail {

/// A spin lock on some data, of which threads can instead hold one stripe each.
class LAMELLAR_CAPABILITY StripedLock {
 public:
  static constexpr std::size_t most_stripes = 4;

  void lock() noexcept LAMELLAR_ACQUIRE() LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
    whole_.lock();
    wait_for_stripes();
  }
  void unlock() noexcept LAMELLAR_RELEASE() LAMELLAR_NO_THREAD_SAFETY_ANALYSIS { whole_.unlock(); }

  /// Takes it for as long as the scope holds it.
  void lock_in(NoSuspendScope& scope) noexcept {
    scope.hold(whole_);
    wait_for_stripes();
  }
  [[nodiscard]] bool is_held_in(const NoSuspendScope& scope) const noexcept {
    return scope.holds(whole_);
  }

  /// Gives what `work` gives, which is called under the lock of one stripe.
  template <class Work>
  auto with_stripe(std::size_t stripe, const Work& work) {
    ScopedLock whole(whole_);
    is_striped_ = true;
    const ScopedLock own(stripes_[stripe].lock);
    whole.unlock();
    return work();
  }

 private:
  struct alignas(64) Stripe {
    SpinLock lock{LockRank::elements};
  };

  void wait_for_stripes() noexcept LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
    if (!is_striped_) return;
    for (Stripe& stripe : stripes_) const ScopedLock wait(stripe.lock);
    is_striped_ = false;
  }

  SpinLock whole_{LockRank::array_part};
  bool is_striped_ LAMELLAR_GUARDED_BY(whole_) = false;  // a stripe may be held
  std::array<Stripe, most_stripes> stripes_;
};

}  // namespace lamellar::detail
