// Preloaded, it makes the fsync of a save's data wait until the standard input has something.
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <string>

int fsync(int fd) {
  const auto extension =
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd)).extension();
  pollfd input{STDIN_FILENO, POLLIN, 0};
  if (extension == ".npy" || extension == ".tmp") poll(&input, 1, -1);
  return static_cast<int>(syscall(SYS_fsync, fd));
}
