#include "lib/support/forks.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <set>

namespace lamellar::detail {
namespace {

std::atomic<bool> was_forked{false};

struct AtFork {
  std::mutex mutex;  // held across the fork
  std::set<int> fds;
  void (*in_child)() noexcept = nullptr;
};

/// Never destroyed, as a static World outlives the other statics.
AtFork& at_fork() {
  static AtFork* const state = [] {
    pthread_atfork([] { at_fork().mutex.lock(); }, [] { at_fork().mutex.unlock(); },
                   [] {
                     AtFork& own = at_fork();
                     // A child's child finds the numbers in use for something else.
                     if (own.in_child != nullptr && !was_forked.exchange(true)) {
                       for (const int fd : own.fds) close(fd);
                       own.in_child();
                     }
                     own.mutex.unlock();
                   });
    return new AtFork;
  }();
  return *state;
}

}  // namespace

bool is_forked_child() noexcept { return was_forked.load(std::memory_order_relaxed); }

ForkWatch::ForkWatch(void (*in_child)() noexcept) {
  const std::lock_guard lock(at_fork().mutex);
  at_fork().in_child = in_child;
}

ForkWatch::~ForkWatch() {
  const std::lock_guard lock(at_fork().mutex);
  at_fork().in_child = nullptr;
}

CloseOnFork::CloseOnFork(int fd) : fd_(fd) {
  const std::lock_guard lock(at_fork().mutex);
  at_fork().fds.insert(fd);
}

CloseOnFork::~CloseOnFork() {
  const std::lock_guard lock(at_fork().mutex);
  at_fork().fds.erase(fd_);
}

}  // namespace lamellar::detail
