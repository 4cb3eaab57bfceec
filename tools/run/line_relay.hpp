#pragma once

#include <functional>
#include <string>

#include "lib/support/posix.hpp"

namespace lamellar::run {

/// Copies what a PE writes to a pipe on to one of the launcher's descriptors, in whole lines.
class LineRelay {
 public:
  /// Waits until the target is writable. If it gives false instead, the text is dropped.
  using WaitForReader = std::function<bool(int target)>;

  LineRelay(detail::UniqueFd pipe, int target, WaitForReader wait_for_reader);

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
  WaitForReader wait_for_reader_;
  bool is_to_file_;
  std::string pending_;
};

}  // namespace lamellar::run
