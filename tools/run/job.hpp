#pragma once

#include <sys/types.h>

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <lamellar/pe.hpp>

#include "tools/run/launchers.hpp"
#include "tools/run/line_relay.hpp"
#include "tools/run/pe_service.hpp"
#include "tools/run/placement.hpp"
#include "tools/run/signals.hpp"

namespace lamellar::run {

/// This host's PEs in one attempt, as this process's children. They die with it.
class Job {
 public:
  /// A supervised PE that is stopped for `silence`, if that is not 0, is lost.
  Job(Signals& signals, Launchers& launchers, PeService& service, const detail::Attempt& attempt,
      detail::Seconds silence);

  /// Starts the next PE. Empty `cpus` leave it unbound. False if the program cannot be run or the
  /// user has asked for the end, which fails the job.
  bool start_pe(std::vector<std::string> command, const CpuList& cpus);

  /// Relays output and signals until every PE has ended, and ends the others when one fails. The
  /// status is that of the one that failed first, and else 0.
  Report supervise();

 private:
  struct Child {
    std::optional<pid_t> pid;  // until it has ended
    LineRelay out;
    LineRelay err;
    /// Counted, not timed, so that a job which is suspended as a whole loses nobody.
    std::optional<std::size_t> ticks_stopped{};
  };

  [[noreturn]] void become_pe(std::vector<std::string>& command, const CpuList& cpus, int out,
                              int err, int report) const noexcept;
  void give_up(int status);
  void serve_pes();
  void wait();
  void forward_signals();
  bool wait_for_reader(int target);
  void reap();
  void on_exit(Pe pe, int wait_status);
  void note_loss(Pe pe, std::string cause);
  void watch_stopped_pes();
  void respond_to_trouble();
  void signal_all(int signal) const;
  void escalate();

  Signals& signals_;
  Launchers& launchers_;
  PeService& service_;
  const bool is_supervised_;
  const bool is_retried_;
  const detail::Seconds silence_;
  const pid_t launcher_;
  const Pe first_pe_;
  std::vector<Child> children_;
  Report report_;
  int last_sent_ = 0;  // the signal with which the launcher has tried to end the job
  std::optional<detail::Deadline> next_escalation_;
  detail::Deadline next_tick_ = detail::never;
  /// For each descriptor whose reader has not moved since an interruption.
  std::map<int, detail::Deadline> drops_output_at_;
};

}  // namespace lamellar::run
