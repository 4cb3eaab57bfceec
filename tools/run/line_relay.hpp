#pragma once

#include <string>

#include "lib/support/posix.hpp"

namespace lamellar::run {

/// Copies what a PE writes to a pipe on to one of the launcher's descriptors, in whole lines.
class LineRelay {
 public:
  LineRelay(detail::UniqueFd pipe, int target) : pipe_(std::move(pipe)), target_(target) {}

  /// For poll. It has no more events once the pipe has closed.
  [[nodiscard]] pollfd readable() const noexcept { return {pipe_.get(), POLLIN, 0}; }

  /// Reads once, without blocking. False when there was nothing.
  bool relay();

  /// Relays what is left, including a last line that has no end.
  void finish();

 private:
  void write_out(std::size_t size);

  detail::UniqueFd pipe_;
  int target_;
  std::string pending_;
};

}  // namespace lamellar::run
