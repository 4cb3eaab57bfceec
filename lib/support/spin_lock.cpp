#include "lib/support/spin_lock.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include <fmt/format.h>

#include <lamellar/detail/support/locks.hpp>

#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

std::atomic<Seconds> spin_report_timeout{};

}  // namespace

void report_spin_waits_after(Seconds timeout) noexcept { spin_report_timeout = timeout; }

void SpinFlag::lock_contended() noexcept {
  lock_contended([] {});
}

void SpinFlag::lock_contended(FunctionRef<void()> meanwhile) noexcept {
  using namespace std::chrono_literals;
  constexpr unsigned spins = 128;
  constexpr unsigned yields = 16;
  for (unsigned attempt = 0; attempt < spins + yields; ++attempt) {
    meanwhile();
    if (try_lock()) return;
    attempt < spins ? cpu_relax() : std::this_thread::yield();
  }
  // The naps are added up, so that a job which was suspended as a whole reports nothing.
  Seconds due = spin_report_timeout;
  for (Seconds waited{}; !try_lock();) {
    const Seconds nap = std::clamp<Seconds>(waited / 16, 20us, 1ms);
    std::this_thread::sleep_for(nap);
    meanwhile();
    waited += nap;
    if (due == Seconds{} || waited < due) continue;
    due = 2 * waited;
    log(LogLevel::warn,
        fmt::format("a thread has waited {:.1f} s for a lock of the runtime, which is held around "
                    "a visitor, an update, a for_each or an operator that has not returned "
                    "(LAMELLAR_DEADLOCK_WARNING_TIMEOUT)",
                    waited.count()));
  }
}

}  // namespace lamellar::detail
