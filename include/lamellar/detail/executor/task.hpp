#pragma once

#include <lamellar/detail/support/float_mode.hpp>

namespace lamellar::detail {

/// Work that has not started. It has no stack until it does, and until then can be stolen.
class Task {
 public:
  /// Runs on a fiber. The executor does not touch the task again, so it may free itself.
  virtual void run() noexcept = 0;

  /// The mode that it starts in, which at first is that of whoever made it.
  FloatMode float_mode = FloatMode::current();

 protected:
  Task() = default;
  explicit Task(FloatMode mode) noexcept : float_mode(mode) {}
  ~Task() = default;
};

}  // namespace lamellar::detail
