#pragma once

#include <sys/eventfd.h>

#include <utility>

#include "lib/support/posix.hpp"

namespace lamellar::detail {

/// The right to print why the job ends, which one PE of a host can take. It is a descriptor that
/// they share, so it needs no other PE to be alive. Safe in a signal handler.
class ReportToken {
 public:
  static UniqueFd create() {
    return UniqueFd(checked(eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd"));
  }

  explicit ReportToken(UniqueFd fd) : fd_(std::move(fd)) {}

  /// True for the first caller on the host.
  [[nodiscard]] bool take() const noexcept {
    eventfd_t count = 0;
    return eventfd_read(fd_.get(), &count) == 0;
  }

 private:
  UniqueFd fd_;
};

}  // namespace lamellar::detail
