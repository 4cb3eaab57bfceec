#pragma once

#include <signal.h>  // NOLINT(*-deprecated-headers): for sigset_t
#include <sys/signalfd.h>

#include <optional>
#include <set>

#include "lib/support/posix.hpp"

namespace lamellar::run {

/// A shell's status for a process that a signal ended is the signal plus this.
inline constexpr int signalled_status_base = 128;

/// The signals that the launcher passes on, and SIGCHLD, as events on a descriptor.
class Signals {
 public:
  Signals();

  [[nodiscard]] pollfd readable() const noexcept { return {fd_.get(), POLLIN, 0}; }
  /// Does not wait.
  std::optional<signalfd_siginfo> next();

  [[nodiscard]] bool has_received(int signal) const { return received_.contains(signal); }
  /// The signal by which the user has asked for the job's end, or 0.
  [[nodiscard]] int interruption() const noexcept { return interruption_; }

  [[nodiscard]] const sigset_t& original_mask() const noexcept { return original_mask_; }

 private:
  sigset_t original_mask_{};
  detail::UniqueFd fd_;
  std::set<int> received_;
  int interruption_ = 0;
};

}  // namespace lamellar::run
