#pragma once

#include <sys/eventfd.h>

#include <utility>

#include "lib/support/posix.hpp"

namespace lamellar::detail {

/// Wakes a thread that sleeps on `fd()`. A ring is remembered until `silence`, and the
/// descriptor can be handed to another process.
class Doorbell {
 public:
  Doorbell() : fd_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")) {}
  explicit Doorbell(UniqueFd fd) : fd_(std::move(fd)) {}

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }
  void ring() const noexcept { eventfd_write(fd(), 1); }
  void silence() const noexcept {
    eventfd_t rings = 0;
    eventfd_read(fd(), &rings);
  }

 private:
  UniqueFd fd_;
};

}  // namespace lamellar::detail
