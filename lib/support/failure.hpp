#pragma once

#include <exception>
#include <string>
#include <string_view>

#include <lamellar/detail/export.hpp>

#include "lib/support/log.hpp"

namespace lamellar::detail {

/// The exit status of a PE that ends only because another did. The launcher looks past it for
/// the status of the PE that failed.
inline constexpr int peer_failure_status = 113;

/// Told just before a failing PE exits, so that its peers can end without repeating the news.
class FailureObserver {
 public:
  virtual void on_failure(int status) noexcept = 0;

 protected:
  ~FailureObserver() = default;
};

void set_failure_observer(FailureObserver* observer);

/// Ends the job: prints `reason` as one line and exits without running destructors, which could
/// wait for PEs that will never answer.
[[noreturn]] LAMELLAR_EXPORT void fail(std::string_view reason, int status = 1) noexcept;

/// Runs work whose failure nobody could handle, such as the network's, and so ends the job.
template <class Work>
decltype(auto) or_fail(const Work& work) noexcept {
  try {
    return work();
  } catch (...) {
    fail(describe(std::current_exception()));
  }
}

/// Exits at once, keeping what the program has printed.
[[noreturn]] void exit_now(int status) noexcept;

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
