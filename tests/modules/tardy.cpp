// Preloaded, it keeps the thread that sends a PE's heartbeats from ever getting to work.
#include <pthread.h>
#include <unistd.h>

#include <string_view>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int pthread_setname_np(pthread_t /*thread*/, const char* name) noexcept {
  while (name == std::string_view("lam-liveness")) pause();
  return 0;
}
