// Misuse of the runtime's own locks, which a build with checks must report.
#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using detail::LockRank;
using detail::ScopedLock;
using detail::SpinLock;

void lock_both(SpinLock& first, SpinLock& second) {
  const ScopedLock outer(first);
  const ScopedLock inner(second);
}

SCENARIO(takes_a_lock_twice) {
  SpinLock lock;
  lock_both(lock, lock);
}

SCENARIO(takes_locks_out_of_order) {
  SpinLock early{LockRank::registry};
  SpinLock late{LockRank::channel};
  lock_both(early, late);
  std::puts("in order");
  lock_both(late, early);
}

SCENARIO(waits_under_a_lock) {
  const World world;
  SpinLock lock;
  const ScopedLock held(lock);
  sleep_for(std::chrono::milliseconds(1));
}

}  // namespace
