#include "tools/run/job.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "lib/support/failure.hpp"
#include "lib/support/log.hpp"
#include "lib/support/terminal.hpp"
#include "tools/run/own_lines.hpp"

namespace lamellar::run {
namespace {

using namespace std::chrono_literals;
using detail::checked;
using detail::Clock;
using detail::UniqueFd;

/// The other PEs usually end by themselves within this, having written what they had to say.
constexpr auto time_to_notice = 1s;
constexpr auto time_to_terminate = 3s;
constexpr auto time_to_die = 10s;

constexpr auto tick = 100ms;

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

/// A shell exits with such a status when the program that it runs dies by that signal.
int signal_behind(int status) {
  const int signal = status - signalled_status_base;
  return std::ranges::count(std::array{SIGKILL, SIGTERM, SIGSEGV, SIGBUS, SIGFPE, SIGILL},
                            signal) != 0
             ? signal
             : 0;
}

}  // namespace

Job::Job(Signals& signals, Launchers& launchers, PeService& service, const detail::Attempt& attempt,
         detail::Seconds silence)
    : signals_(signals),
      launchers_(launchers),
      service_(service),
      is_supervised_(attempt.is_supervised),
      is_retried_(attempt.is_retried()),
      silence_(silence),
      launcher_(getpid()),
      first_pe_(launchers.first_pe()),
      report_{.restarts = launchers.plan().restarts} {}

bool Job::start_pe(std::vector<std::string> command, const CpuList& cpus) {
  if (const int signal = signals_.interruption()) {
    give_up(signalled_status_base + signal);
    return false;
  }
  Pipe out;
  Pipe err;
  Pipe report;
  setenv("LAMELLAR_PE_ID", std::to_string(first_pe_ + children_.size()).c_str(), 1);
  if (isatty(STDERR_FILENO) != 0) {
    setenv(detail::terminal_pipe_variable, detail::identity_of_file(err.write_end.get()).c_str(),
           1);
  }
  const pid_t pid = checked(fork(), "start a process");
  if (pid == 0)
    become_pe(command, cpus, out.write_end.get(), err.write_end.get(), report.write_end.get());

  for (const Pipe* pipe : {&out, &err})
    checked(fcntl(pipe->read_end.get(), F_SETFL, O_NONBLOCK), "set up a pipe");
  const auto waits = [this](int target) { return wait_for_reader(target); };
  children_.push_back({pid, LineRelay(std::move(out.read_end), STDOUT_FILENO, waits),
                       LineRelay(std::move(err.read_end), STDERR_FILENO, waits)});
  report.write_end = {};
  int code = 0;
  if (read(report.read_end.get(), &code, sizeof code) <= 0) return true;
  say(fmt::format("cannot run {}: {}", detail::in_quotes(command.front()),
                  std::generic_category().message(code)));
  give_up(code == ENOENT ? 127 : 126);  // as a shell would
  return false;
}

void Job::give_up(int status) {
  report_.status = status;
  launchers_.announce(Trouble::failure);
  signal_all(last_sent_ = SIGKILL);
}

void Job::become_pe(std::vector<std::string>& command, const CpuList& cpus, int out, int err,
                    int report) const noexcept {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  const bool has_input = first_pe_ + children_.size() == 0;
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == launcher_ &&
      sigprocmask(SIG_SETMASK, &signals_.original_mask(), nullptr) == 0 &&
      (cpus.empty() || bind_to(cpus)) &&
      (has_input || dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0) &&
      dup2(out, STDOUT_FILENO) >= 0 && dup2(err, STDERR_FILENO) >= 0) {
    execvp(arguments.front(), arguments.data());
  }
  const int code = errno;
  _exit(write(report, &code, sizeof code) < 0 ? 2 : 1);
}

Report Job::supervise() {
  for (;; wait()) {
    launchers_.receive();
    serve_pes();
    forward_signals();
    reap();
    watch_stopped_pes();
    respond_to_trouble();
    if (std::ranges::none_of(children_, [](const Child& child) { return child.pid.has_value(); }))
      break;
  }
  serve_pes();
  report_.is_interrupted = signals_.interruption() != 0;
  if (report_.status == 0 && last_sent_ != 0) report_.status = detail::peer_failure_status;
  return report_;
}

void Job::serve_pes() {
  service_.serve();
  // Once a loss is known the launchers kill PEs, whose neighbours then report those.
  if (!service_.suspected() || last_sent_ != 0 || launchers_.trouble() == Trouble::loss) return;
  report_.suspected = service_.suspected();
  launchers_.announce(Trouble::loss);
}

void Job::wait() {
  std::vector<pollfd> fds;
  for (const Child& child : children_)
    fds.insert(fds.end(), {child.out.readable(), child.err.readable()});
  fds.insert(fds.end(), {signals_.readable(), room_to_say()});
  launchers_.watch(fds);
  service_.watch(fds);
  detail::poll_until(fds, std::min(next_escalation_.value_or(detail::never), next_tick_));
  say_if_room();
  for (std::size_t i = 0; i < 2 * children_.size(); ++i) {
    if (fds[i].revents != 0) (i % 2 == 0 ? children_[i / 2].out : children_[i / 2].err).relay();
  }
}

void Job::forward_signals() {
  while (const std::optional<signalfd_siginfo> info = signals_.next()) {
    const auto signal = static_cast<int>(info->ssi_signo);
    if (signal == SIGCHLD || signal == SIGPIPE) continue;
    // A terminal has sent its keys' signals to the whole process group already.
    if (info->ssi_code != SI_KERNEL || signal == SIGHUP) signal_all(signal);
  }
}

// A reader that has stalled holds the job up, as it would any program, but cannot keep it alive.
bool Job::wait_for_reader(int target) {
  for (;; forward_signals()) {
    const detail::Deadline deadline =
        signals_.interruption() == 0
            ? detail::never
            : drops_output_at_.try_emplace(target, Clock::now() + time_to_terminate).first->second;
    std::array fds{pollfd{target, POLLOUT, 0}, signals_.readable()};
    if (!detail::poll_until(fds, deadline)) return false;
    if (fds.front().revents == 0) continue;
    drops_output_at_.erase(target);
    return true;
  }
}

void Job::reap() {
  const int also = is_supervised_ ? WUNTRACED | WCONTINUED : 0;
  int wait_status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &wait_status, WNOHANG | also)) > 0;) {
    const auto child = std::ranges::find(children_, pid, &Child::pid);
    if (child == children_.end()) continue;
    if (WIFSTOPPED(wait_status)) {
      child->ticks_stopped = 0;
      next_tick_ = std::min(next_tick_, Clock::now() + tick);
      continue;
    }
    if (!WIFCONTINUED(wait_status))
      on_exit(first_pe_ + static_cast<Pe>(child - children_.begin()), wait_status);
    child->ticks_stopped.reset();
  }
}

void Job::on_exit(Pe pe, int wait_status) {
  Child& child = children_[pe - first_pe_];
  const pid_t pid = std::exchange(child.pid, {}).value_or(0);
  child.out.finish();
  child.err.finish();
  const int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
  const int status = signal != 0 ? signalled_status_base + signal : WEXITSTATUS(wait_status);
  if (signal != 0 && signal == last_sent_) {
    // It may have died just before, as its neighbour has said.
    if (const std::optional<detail::Loss>& word = report_.suspected; word && word->pe == pe)
      note_loss(pe, word->cause);
    return;
  }
  const bool is_pe = is_supervised_ && service_.is_pe(pid);
  const int cause = signal != 0 || is_pe || !is_supervised_ ? signal : signal_behind(status);
  const std::string end = detail::describe_signal(cause);
  const bool is_lost =
      cause != 0 && cause != SIGABRT && cause != SIGPIPE && !signals_.has_received(cause);
  if (is_lost) note_loss(pe, child.ticks_stopped ? detail::fell_silent : end);
  report_.has_own_exit |= is_pe && !is_lost && status != detail::peer_failure_status;
  if (status == 0) return;
  launchers_.announce(Trouble::failure);
  // A PE that only followed another may be reaped first.
  if (report_.status != 0 && report_.status != detail::peer_failure_status) return;
  report_.status = status;
  if (signal != 0 && signal != SIGPIPE && signals_.interruption() == 0 && !(is_lost && is_retried_))
    say(fmt::format("PE {} {}", pe, end));
}

void Job::note_loss(Pe pe, std::string cause) {
  if (std::ranges::count(report_.lost, pe, &detail::Loss::pe) == 0)
    report_.lost.push_back({pe, std::move(cause)});
  launchers_.announce(Trouble::loss);
}

// The PEs notice a silent one only while they have a World, and only if there are several.
void Job::watch_stopped_pes() {
  const bool ticks = Clock::now() >= next_tick_;
  if (ticks) next_tick_ = detail::never;
  for (Pe pe = first_pe_; Child & child : children_) {
    if (child.ticks_stopped && last_sent_ == 0) {
      if (ticks) next_tick_ = Clock::now() + tick;
      const auto stopped_for = (*child.ticks_stopped += ticks ? 1 : 0) * tick;
      if ((silence_ != detail::Seconds{} && stopped_for >= silence_) ||
          launchers_.trouble() != Trouble::none)
        note_loss(pe, detail::fell_silent);
    }
    ++pe;
  }
}

void Job::respond_to_trouble() {
  if (launchers_.trouble() == Trouble::none) return;
  if (launchers_.trouble() == Trouble::loss && is_retried_ && signals_.interruption() == 0 &&
      last_sent_ != SIGKILL) {
    next_escalation_ = Clock::now() + time_to_die;
    return signal_all(last_sent_ = SIGKILL);
  }
  if (!next_escalation_)
    next_escalation_ = Clock::now() + (last_sent_ == 0 ? time_to_notice : time_to_die);
  if (Clock::now() >= *next_escalation_) escalate();
}

void Job::signal_all(int signal) const {
  for (const Child& child : children_) {
    if (child.pid) kill(*child.pid, signal);
  }
}

void Job::escalate() {
  if (last_sent_ == SIGKILL) {
    const auto left =
        std::ranges::find_if(children_, [](const Child& child) { return child.pid.has_value(); });
    if (left != children_.end()) {
      say(fmt::format("waiting for PE {}, which SIGKILL has not ended",
                      first_pe_ + static_cast<Pe>(left - children_.begin())));
    }
    next_escalation_ = detail::never;
    return;
  }
  if (last_sent_ == 0 && report_.status != 0) {
    say(fmt::format("a PE failed with status {}; ending the others", report_.status));
  } else if (last_sent_ == 0 && !report_.lost.empty()) {
    say(fmt::format("PE {} {}", report_.lost.front().pe, report_.lost.front().cause));
  }
  last_sent_ = last_sent_ == 0 ? SIGTERM : SIGKILL;
  next_escalation_ = Clock::now() + (last_sent_ == SIGTERM ? time_to_terminate : time_to_die);
  signal_all(last_sent_);
}

}  // namespace lamellar::run
