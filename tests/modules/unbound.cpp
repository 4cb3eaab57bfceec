// Preloaded, it prints the CPUs that a process would be bound to, on a machine that lacks them.
#include <sched.h>
#include <unistd.h>

#include <string>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int sched_setaffinity(pid_t /*process*/, std::size_t size,
                                 const cpu_set_t* mask) noexcept {
  std::string line;
  for (std::size_t cpu = 0; cpu < 8 * size; ++cpu) {
    if (CPU_ISSET_S(cpu, size, mask)) line += std::to_string(cpu) + ',';
  }
  line += '\n';
  return write(STDERR_FILENO, line.data(), line.size()) < 0 ? -1 : 0;
}
