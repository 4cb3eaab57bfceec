#pragma once

#include <cstdint>
#include <exception>
#include <initializer_list>
#include <string>
#include <string_view>

#include "lib/support/log.hpp"

namespace lamellar::detail {

/// The exit status of a PE that ends only because another did. The launcher looks past it for
/// the status of the PE that failed.
inline constexpr int peer_failure_status = 113;

/// How a process ends by no decision of the runtime's.
enum class ExitCause : std::uint8_t { exit, signal };

/// Lets a PE's peers know why it ends. It may be called from a signal handler.
class FailureObserver {
 public:
  /// Whether this PE is the one to print why the job ends. If not, another has had the time to.
  virtual bool claim_report() noexcept { return true; }

  /// The reason has been printed, so the peers can end without repeating it.
  virtual void on_failure(int status, int peers_status) noexcept = 0;
  /// The process may be about to end with this status or signal.
  virtual void on_exit_notice(ExitCause /*how*/, int /*number*/) noexcept {}

 protected:
  ~FailureObserver() = default;
};

/// Gives the one before.
FailureObserver* set_failure_observer(FailureObserver* observer) noexcept;
/// Does nothing unless `leaving` is the observer.
void replace_failure_observer(FailureObserver* leaving, FailureObserver* next) noexcept;

/// Safe in a signal handler. A forked child says nothing.
void announce_exit(ExitCause how, int number) noexcept;

/// Ends the job: prints `reason` as one line and exits without running destructors, which could
/// wait for PEs that will never answer. Of PEs that fail together only one prints, and the others
/// exit with `peers_status`.
[[noreturn]] void fail(std::string_view reason, int status = 1,
                       int peers_status = peer_failure_status) noexcept;

/// The same from a signal handler, with the parts of a line that is ready to be written.
[[noreturn]] void fail_in_signal_handler(std::initializer_list<std::string_view> parts) noexcept;

/// Runs work whose failure nobody could handle, such as the network's, and so ends the job.
template <class Work>
[[gnu::always_inline]] inline decltype(auto) or_fail(const Work& work) noexcept {
  try {
    return work();
  } catch (...) {
    fail(describe(std::current_exception()));
  }
}

/// Fails with the exception that is being handled, after leaving time for a better reason.
[[noreturn]] void fail_unless_a_peer_has() noexcept;

/// A scope in which the thread is inside a lamella. A crash there may only mean that a peer
/// has died, as UCX 1.13 aborts if one does while they connect, so it leaves time for that news.
class InNetwork {
 public:
  InNetwork() noexcept { is_inside_ = true; }
  InNetwork(const InNetwork&) = delete;
  InNetwork& operator=(const InNetwork&) = delete;
  ~InNetwork() { is_inside_ = was_inside_; }

  static bool is_inside() noexcept { return is_inside_; }

 private:
  [[gnu::tls_model("initial-exec")]] static inline thread_local volatile bool is_inside_ = false;
  const bool was_inside_ = is_inside_;
};

/// `or_fail` for a call of the network, whose errors most often mean that another PE has ended.
template <class Work>
decltype(auto) or_fail_in_network(const Work& work) noexcept {
  const InNetwork inside;
  try {
    return work();
  } catch (...) {
    fail_unless_a_peer_has();
  }
}

/// Exits at once, keeping what the program has printed.
[[noreturn]] void exit_now(int status) noexcept;

/// Exits without a word, after leaving time for the PE that says why.
[[noreturn]] void exit_after_report() noexcept;

/// Notes that every PE is about to throw this text. If it goes uncaught, only one says so.
void expect_on_all(const std::string& reason, bool this_pe_reports);

template <class Exception>
[[noreturn]] void throw_on_all(const std::string& reason, bool this_pe_reports) {
  expect_on_all(reason, this_pe_reports);
  throw Exception(reason);
}

/// Makes an uncaught exception end the job with its text and status 1, not with a core dump.
void report_uncaught_exceptions();

}  // namespace lamellar::detail
