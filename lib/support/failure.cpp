#include "lib/support/failure.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <thread>

#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

std::atomic<FailureObserver*> failure_observer{nullptr};
std::atomic<pid_t> observed_process{0};

/// Lets the first thread that ends the process say why, and holds any later one.
void claim_exit() {
  static std::atomic<pid_t> claimant{0};
  pid_t first = 0;
  if (claimant.compare_exchange_strong(first, gettid()) || first == gettid()) return;
  for (;;) pause();
}

/// Set only while a World starts, by the thread that starts it.
std::string& reported_elsewhere() {
  static std::string reason;
  return reason;
}

void tell_of_failure(int status, int peers_status) {
  FailureObserver* const observer = failure_observer.exchange(nullptr);
  if (observer != nullptr && getpid() == observed_process)
    observer->on_failure(status, peers_status);
}

bool claim_report() {
  FailureObserver* const observer = failure_observer;
  return observer == nullptr || getpid() != observed_process || observer->claim_report();
}

[[noreturn]] void fail_uncaught(const std::string& reason) {
  if (reason.empty() || reason != reported_elsewhere()) fail(reason);
  exit_after_report();
}

}  // namespace

void expect_on_all(const std::string& reason, bool this_pe_reports) {
  reported_elsewhere() = this_pe_reports ? "" : reason;
  failure_observer = nullptr;  // no PE is left waiting
}

FailureObserver* set_failure_observer(FailureObserver* observer) noexcept {
  observed_process = getpid();
  return failure_observer.exchange(observer);
}

void replace_failure_observer(FailureObserver* leaving, FailureObserver* next) noexcept {
  failure_observer.compare_exchange_strong(leaving, next);
}

void announce_exit(ExitCause how, int number) noexcept {
  FailureObserver* const observer = failure_observer;
  if (observer != nullptr && getpid() == observed_process) observer->on_exit_notice(how, number);
}

void exit_now(int status) noexcept {
  claim_exit();
  // A thread that is blocked while printing holds the lock for good.
  if (ftrylockfile(stdout) == 0) std::fflush(stdout);
  _exit(status);
}

void fail(std::string_view reason, int status, int peers_status) noexcept {
  claim_exit();
  const bool reports = claim_report();
  if (!reports) status = peers_status;
  log(reports ? LogLevel::error : LogLevel::info, reason);
  tell_of_failure(status, peers_status);
  exit_now(status);
}

void fail_in_signal_handler(std::initializer_list<std::string_view> parts) noexcept {
  claim_exit();
  const int status = claim_report() ? 1 : peer_failure_status;
  std::array<iovec, 8> pieces{};
  std::size_t count = 0;
  for (const std::string_view part : parts)
    pieces.at(count++) = {const_cast<char*>(part.data()), part.size()};
  if (status == 1) [[maybe_unused]]
    const auto written = writev(STDERR_FILENO, pieces.data(), static_cast<int>(count));
  tell_of_failure(status, peer_failure_status);
  _exit(status);
}

void exit_after_report() noexcept {
  // A launcher that saw this PE end would kill the one that has yet to print.
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  exit_now(peer_failure_status);
}

void fail_unless_a_peer_has() noexcept {
  std::this_thread::sleep_for(std::chrono::seconds(1));
  fail(describe(std::current_exception()));
}

void report_uncaught_exceptions() {
  static const std::terminate_handler previous = std::set_terminate([] {
    if (const std::exception_ptr error = std::current_exception()) fail_uncaught(describe(error));
    previous();
    std::abort();
  });
}

}  // namespace lamellar::detail
