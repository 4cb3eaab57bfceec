#pragma once

#include <thread>

#include "executor/executor.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// Reports, while it lives, each of the executor's threads that is blocked in the kernel with a
/// task or handler depending on it, as on a `std::mutex`. Such a thread cannot report for itself.
class BlockedThreadWatch {
 public:
  BlockedThreadWatch(const Executor& executor, Seconds timeout);
  BlockedThreadWatch(const BlockedThreadWatch&) = delete;
  BlockedThreadWatch& operator=(const BlockedThreadWatch&) = delete;
  ~BlockedThreadWatch();

 private:
  void watch(const Executor& executor, Seconds timeout) const;

  Doorbell stop_;
  std::thread thread_;
};

}  // namespace lamellar::detail
