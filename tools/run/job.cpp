#include "tools/run/job.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <system_error>

#include <fmt/format.h>

#include "lib/support/failure.hpp"
#include "lib/support/log.hpp"

namespace lamellar::run {
namespace {

using namespace std::chrono_literals;
using detail::checked;
using detail::Clock;
using detail::UniqueFd;

/// The other PEs usually end by themselves within this, having written what they had to say.
constexpr auto time_to_notice = 1s;
constexpr auto time_to_terminate = 3s;

constexpr int signalled_status_base = 128;

struct Pipe {
  Pipe() {
    std::array<int, 2> fds{};
    checked(pipe2(fds.data(), O_CLOEXEC), "create a pipe");
    read_end = UniqueFd(fds[0]);
    write_end = UniqueFd(fds[1]);
  }

  UniqueFd read_end;
  UniqueFd write_end;
};

bool bind_to(const CpuList& cpus) {
  std::vector<cpu_set_t> mask(std::ranges::max(cpus) / CPU_SETSIZE + 1);
  const std::size_t size = mask.size() * sizeof(cpu_set_t);
  for (const unsigned cpu : cpus) CPU_SET_S(cpu, size, mask.data());
  return sched_setaffinity(0, size, mask.data()) == 0;
}

}  // namespace

Job::Job() : launcher_(getpid()) {
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE}) {
    sigaddset(&watched, signal);
  }
  // If it was inherited as ignored, the kernel would discard the PEs' statuses.
  std::signal(SIGCHLD, SIG_DFL);
  checked(sigprocmask(SIG_BLOCK, &watched, &original_mask_), "block signals");
  signals_ = UniqueFd(checked(signalfd(-1, &watched, SFD_CLOEXEC), "watch signals"));
}

void Job::start_pe(std::vector<std::string> command, const CpuList& cpus) {
  Pipe out;
  Pipe err;
  Pipe report;
  setenv("LAMELLAR_PE_ID", std::to_string(pids_.size()).c_str(), 1);
  const pid_t pid = checked(fork(), "start a process");
  if (pid == 0)
    become_pe(command, cpus, out.write_end.get(), err.write_end.get(), report.write_end.get());

  pids_.emplace_back(pid);
  report.write_end = {};
  if (int code = 0; read(report.read_end.get(), &code, sizeof code) > 0) {
    throw CannotRun(fmt::format("cannot run {}: {}", detail::in_quotes(command.front()),
                                std::generic_category().message(code)),
                    code == ENOENT ? 127 : 126);
  }
  for (auto [pipe, target] : {std::pair{&out, STDOUT_FILENO}, std::pair{&err, STDERR_FILENO}}) {
    checked(fcntl(pipe->read_end.get(), F_SETFL, O_NONBLOCK), "set up a pipe");
    relays_.emplace_back(std::move(pipe->read_end), target);
  }
}

void Job::become_pe(std::vector<std::string>& command, const CpuList& cpus, int out, int err,
                    int report) const noexcept {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  const bool has_input = pids_.empty();
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == launcher_ &&
      sigprocmask(SIG_SETMASK, &original_mask_, nullptr) == 0 && (cpus.empty() || bind_to(cpus)) &&
      (has_input || dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0) &&
      dup2(out, STDOUT_FILENO) >= 0 && dup2(err, STDERR_FILENO) >= 0) {
    execvp(arguments.front(), arguments.data());
  }
  const int code = errno;
  _exit(write(report, &code, sizeof code) < 0 ? 2 : 1);
}

int Job::supervise() {
  while (std::ranges::any_of(pids_, &std::optional<pid_t>::has_value)) {
    std::vector<pollfd> fds;
    for (const LineRelay& relay : relays_) fds.push_back(relay.readable());
    fds.push_back({signals_.get(), POLLIN, 0});
    detail::poll_until(fds, next_escalation_);
    for (std::size_t i = 0; i < relays_.size(); ++i) {
      if (fds[i].revents != 0) relays_[i].relay();
    }
    if (fds.back().revents != 0) on_signal();
    if (Clock::now() >= next_escalation_) escalate();
  }
  return status_;
}

void Job::on_signal() {
  signalfd_siginfo info{};
  checked(read(signals_.get(), &info, sizeof info), "read a signal");
  const auto signal = static_cast<int>(info.ssi_signo);
  if (signal == SIGCHLD) return reap();
  if (signal == SIGPIPE) return;
  interrupted_ |= signal != SIGUSR1 && signal != SIGUSR2;
  // A terminal has sent its keys' signals to the whole process group already.
  if (info.ssi_code != SI_KERNEL || signal == SIGHUP) signal_all(signal);
}

void Job::reap() {
  int wait_status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
    const auto ended = std::ranges::find(pids_, pid);
    if (ended == pids_.end()) continue;
    ended->reset();
    on_exit(static_cast<Pe>(ended - pids_.begin()), wait_status);
  }
}

void Job::on_exit(Pe pe, int wait_status) {
  relays_[2 * pe].finish();
  relays_[2 * pe + 1].finish();
  const int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
  const int status = signal != 0 ? signalled_status_base + signal : WEXITSTATUS(wait_status);
  if (status == 0 || (signal != 0 && signal == last_sent_)) return;
  if (status_ == 0) next_escalation_ = Clock::now() + time_to_notice;
  // A PE that only followed another may be reaped first.
  if (status_ != 0 && status_ != detail::peer_failure_status) return;
  status_ = status;
  if (signal != 0 && signal != SIGPIPE && !interrupted_) {
    fmt::print(stderr, "lamellar-run: PE {} was ended by signal {} ({})\n", pe, signal,
               strsignal(signal));
  }
}

void Job::signal_all(int signal) const {
  for (const std::optional<pid_t>& pid : pids_) {
    if (pid) kill(*pid, signal);
  }
}

void Job::escalate() {
  if (last_sent_ == 0) {
    fmt::print(stderr, "lamellar-run: a PE failed with status {}; ending the others\n", status_);
  }
  last_sent_ = last_sent_ == 0 ? SIGTERM : SIGKILL;
  next_escalation_ = last_sent_ == SIGTERM ? Clock::now() + time_to_terminate : detail::never;
  signal_all(last_sent_);
}

}  // namespace lamellar::run
