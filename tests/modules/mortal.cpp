// Preloaded, it kills one PE at a chosen step of its start-up. Steps are the sockets, doorbells and
// shared files that it makes once it has made its PeerInfo, which is when it reads its CPU mask.
#include <dlfcn.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <string>
#include <string_view>

#include "tests/harness/death.hpp"

namespace {

std::atomic<int> steps_left{0};

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

template <auto& Function, class... Args>
int step(const char* name, Args... args) {
  if (--steps_left == 0) die_by(SIGKILL);
  return reinterpret_cast<decltype(&Function)>(dlsym(RTLD_NEXT, name))(args...);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int sched_getaffinity(pid_t process, std::size_t size, cpu_set_t* mask) noexcept {
  const std::string_view rank =
      variable(variable("PMI_RANK").empty() ? "LAMELLAR_PE_ID" : "PMI_RANK");
  if (program_invocation_short_name == std::string_view("scenarios") && rank == variable("VICTIM"))
    steps_left = std::stoi(std::string(variable("STEP")));
  return reinterpret_cast<decltype(&sched_getaffinity)>(dlsym(RTLD_NEXT, "sched_getaffinity"))(
      process, size, mask);
}

int socket(int domain, int type, int protocol) noexcept {
  return step<socket>("socket", domain, type, protocol);
}
int eventfd(unsigned count, int flags) noexcept { return step<eventfd>("eventfd", count, flags); }
int memfd_create(const char* name, unsigned flags) noexcept {
  return step<memfd_create>("memfd_create", name, flags);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
