// Preloaded, it makes UCX abort just after it has killed the process that VICTIM names.
#include <dlfcn.h>
#include <ucp/api/ucp.h>

#include <csignal>
#include <cstdlib>
#include <string>

unsigned ucp_worker_progress(ucp_worker_h worker) {
  if (const char* const victim = std::getenv("VICTIM");
      victim != nullptr && std::stoi(victim) != 0) {
    kill(std::stoi(victim), SIGKILL);
    std::abort();
  }
  static const auto real = reinterpret_cast<decltype(&ucp_worker_progress)>(
      dlsym(dlopen("libucp.so.0", RTLD_NOW), "ucp_worker_progress"));
  return real(worker);
}
