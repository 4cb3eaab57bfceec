// Preloaded, it stops a PE that has crashed, as the writing of a large core file would.
#include <unistd.h>

#include <csignal>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int raise(int /*signal*/) noexcept { return kill(getpid(), SIGSTOP); }
