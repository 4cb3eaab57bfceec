#pragma once

#include <array>
#include <cstddef>
#include <mutex>

#include <lamellar/detail/support/spin_lock.hpp>

namespace lamellar::detail {

/// A spin lock on some data, of which threads can instead hold one stripe each.
class StripedLock {
 public:
  static constexpr std::size_t most_stripes = 4;

  void lock() noexcept {
    whole_.lock();
    if (!is_striped_) return;
    for (Stripe& stripe : stripes_) const std::lock_guard wait(stripe.lock);
    is_striped_ = false;
  }
  void unlock() noexcept { whole_.unlock(); }

  [[nodiscard]] std::unique_lock<SpinLock> lock_stripe(std::size_t stripe) noexcept {
    const std::lock_guard whole(whole_);
    is_striped_ = true;
    return std::unique_lock(stripes_[stripe].lock);
  }

 private:
  struct alignas(64) Stripe {
    SpinLock lock;
  };

  SpinLock whole_;
  bool is_striped_ = false;  // a stripe may be held
  std::array<Stripe, most_stripes> stripes_;
};

}  // namespace lamellar::detail
