#include <chrono>
#include <thread>

#include <lamellar/detail/spin_lock.hpp>

namespace lamellar::detail {

void SpinLock::lock_contended() noexcept {
  constexpr unsigned spins = 128;
  constexpr unsigned yields = 16;
  for (unsigned attempt = 0; !try_lock(); ++attempt) {
    if (attempt < spins) {
      cpu_relax();
    } else if (attempt < spins + yields) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
}

}  // namespace lamellar::detail
