#pragma once

namespace lamellar::detail {

/// Work that has not started. It has no stack until it does, and until then can be stolen.
class Task {
 public:
  /// Runs on a fiber. The executor does not touch the task again, so it may free itself.
  virtual void run() noexcept = 0;

 protected:
  ~Task() = default;
};

}  // namespace lamellar::detail
