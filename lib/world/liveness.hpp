#pragma once

#include <atomic>
#include <thread>

#include <lamellar/sync.hpp>

#include "lib/bootstrap/host_star.hpp"
#include "lib/support/doorbell.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {

/// Ends this PE when another has ended too soon. It watches sockets of its own from a thread that
/// runs no user code, because on the data path a dead peer looks like a slow one.
class Liveness final : private FailureObserver {
 public:
  explicit Liveness(HostStar& star);
  Liveness(const Liveness&) = delete;
  Liveness& operator=(const Liveness&) = delete;
  ~Liveness();

  /// Collective. Waits, as a task does, until no PE needs this one any more.
  void leave();

 private:
  void watch();
  bool handle(const HostStar::Link& link);
  bool count_leaver();
  void tell_all(char news) const;
  void on_failure(int status) noexcept override;

  HostStar& star_;
  std::atomic<std::size_t> leavers_{0};
  Doorbell stop_;
  Event all_left_;
  std::thread thread_;
};

}  // namespace lamellar::detail
