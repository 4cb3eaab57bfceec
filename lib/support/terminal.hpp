#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

// lamellar-run relays a PE's standard error through a pipe. If its own is a terminal, it names that
// pipe in a variable, so that the PE can tell it from any other that a script has put in its place.
namespace lamellar::detail {

inline constexpr const char* terminal_pipe_variable = "_LAMELLAR_TERMINAL_PIPE";

inline std::string identity_of_file(int fd) {
  struct stat status{};
  fstat(fd, &status);
  return std::to_string(status.st_dev) + ':' + std::to_string(status.st_ino);
}

inline bool errors_reach_terminal() {
  const char* const pipe = std::getenv(terminal_pipe_variable);
  return isatty(STDERR_FILENO) != 0 || (pipe != nullptr && pipe == identity_of_file(STDERR_FILENO));
}

}  // namespace lamellar::detail
