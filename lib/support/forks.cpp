#include "lib/support/forks.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <set>

#include <lamellar/detail/support/locks.hpp>

namespace lamellar::detail {
namespace {

std::atomic<bool> was_forked{false};

struct AtFork {
  using InChild = void (*)() noexcept;

  ThreadMutex mutex;  // held across the fork
  std::set<int> fds LAMELLAR_GUARDED_BY(mutex);
  InChild in_child LAMELLAR_GUARDED_BY(mutex) = nullptr;
};

AtFork& at_fork();

void lock_for_fork() noexcept LAMELLAR_NO_THREAD_SAFETY_ANALYSIS { at_fork().mutex.lock(); }
void unlock_after_fork() noexcept LAMELLAR_NO_THREAD_SAFETY_ANALYSIS { at_fork().mutex.unlock(); }

void begin_child() noexcept {
  const AtFork& own = at_fork();
  own.mutex.assert_held();
  // A child's child finds the numbers in use for something else.
  if (own.in_child != nullptr && !was_forked.exchange(true)) {
    for (const int fd : own.fds) close(fd);
    own.in_child();
  }
  unlock_after_fork();
}

/// Never destroyed, as a static World outlives the other statics.
AtFork& at_fork() {
  static AtFork* const state = [] {
    pthread_atfork(lock_for_fork, unlock_after_fork, begin_child);
    return new AtFork;
  }();
  return *state;
}

}  // namespace

// Relaxed is enough, as a child sets the flag while it has only one thread.
bool is_forked_child() noexcept { return was_forked.load(std::memory_order_relaxed); }

ForkWatch::ForkWatch(void (*in_child)() noexcept) {
  const ScopedLock lock(at_fork().mutex);
  at_fork().in_child = in_child;
}

ForkWatch::~ForkWatch() {
  const ScopedLock lock(at_fork().mutex);
  at_fork().in_child = nullptr;
}

CloseOnFork::CloseOnFork(int fd) : fd_(fd) {
  const ScopedLock lock(at_fork().mutex);
  at_fork().fds.insert(fd);
}

CloseOnFork::~CloseOnFork() {
  const ScopedLock lock(at_fork().mutex);
  at_fork().fds.erase(fd_);
}

}  // namespace lamellar::detail
