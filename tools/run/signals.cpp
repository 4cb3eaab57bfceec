#include "tools/run/signals.hpp"

#include <unistd.h>

#include <csignal>

namespace lamellar::run {

Signals::Signals() {
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE}) {
    sigaddset(&watched, signal);
  }
  // If it was inherited as ignored, the kernel would discard the PEs' statuses.
  std::signal(SIGCHLD, SIG_DFL);
  detail::checked(sigprocmask(SIG_BLOCK, &watched, &original_mask_), "block signals");
  fd_ = detail::UniqueFd(
      detail::checked(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK), "watch signals"));
}

std::optional<signalfd_siginfo> Signals::next() {
  signalfd_siginfo info{};
  if (read(fd_.get(), &info, sizeof info) < 0) return {};
  const auto signal = static_cast<int>(info.ssi_signo);
  received_.insert(signal);
  // Under nohup a hang-up asks for nothing.
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  if ((signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT) &&
      action.sa_handler != SIG_IGN)
    interruption_ = signal;
  return info;
}

}  // namespace lamellar::run
