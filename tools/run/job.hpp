#pragma once

#include <signal.h>  // NOLINT(*-deprecated-headers): for sigset_t
#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <lamellar/pe.hpp>

#include "tools/run/line_relay.hpp"
#include "tools/run/placement.hpp"

namespace lamellar::run {

/// The PEs of one job as this process's children. They die with it.
class Job {
 public:
  Job();

  /// Starts the next PE. Empty `cpus` leave it unbound. Throws CannotRun.
  void start_pe(std::vector<std::string> command, const CpuList& cpus);

  /// Relays output and signals until every PE has ended, and ends the others when one fails.
  /// Gives the status of the one that failed first, and else 0.
  int supervise();

 private:
  [[noreturn]] void become_pe(std::vector<std::string>& command, const CpuList& cpus, int out,
                              int err, int report) const noexcept;
  void on_signal();
  void reap();
  void on_exit(Pe pe, int wait_status);
  void signal_all(int signal) const;
  void escalate();

  const pid_t launcher_;
  sigset_t original_mask_{};
  detail::UniqueFd signals_;
  std::vector<std::optional<pid_t>> pids_;  // by PE, until it has ended
  std::vector<LineRelay> relays_;           // two for each PE
  int status_ = 0;
  bool interrupted_ = false;
  int last_sent_ = 0;  // the signal with which the launcher has tried to end the job
  detail::Deadline next_escalation_ = detail::never;
};

/// The program could not be executed. `status` is what a shell would exit with.
struct CannotRun : std::runtime_error {
  CannotRun(const std::string& text, int status) : runtime_error(text), status(status) {}
  int status;
};

}  // namespace lamellar::run
