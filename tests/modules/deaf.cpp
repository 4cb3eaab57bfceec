// Preloaded, it loses every wake-up that a network has for the main thread, whose long sleeps then
// end only when its doorbell rings.
#include <dlfcn.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  static auto* const real = reinterpret_cast<decltype(&ppoll)>(dlsym(RTLD_NEXT, "ppoll"));
  constexpr nfds_t doorbell_and_network = 3;
  constexpr long longest_nanoseconds = 100'000'000;
  const bool is_long =
      timeout == nullptr || timeout->tv_sec > 0 || timeout->tv_nsec > longest_nanoseconds;
  if (gettid() != getpid() || count != doorbell_and_network || !is_long)
    return real(fds, count, timeout, mask);
  std::puts("deaf");
  return real(fds, 1, nullptr, mask);
}
