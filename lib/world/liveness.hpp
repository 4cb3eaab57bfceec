#pragma once

#include <atomic>
#include <thread>

#include <lamellar/sync.hpp>

#include "lib/support/doorbell.hpp"
#include "lib/support/failure.hpp"
#include "lib/world/liveness_tree.hpp"

namespace lamellar::detail {

/// Ends this PE when another has ended too soon. It watches sockets of its own from a thread that
/// runs no user code, because on the data path a dead peer looks like a slow one.
class Liveness final : private FailureObserver {
 public:
  explicit Liveness(LivenessTree tree);
  Liveness(const Liveness&) = delete;
  Liveness& operator=(const Liveness&) = delete;
  ~Liveness();

  /// Collective. Waits, as a task does, until no PE needs this one any more.
  void leave();

 private:
  void watch();
  void stop_watching();
  void handle(const LivenessTree::Link& link);
  void count_leaver();
  void let_go();
  void on_failure(int status) noexcept override;

  const LivenessTree tree_;
  std::atomic<std::size_t> leavers_{0};  // among this PE and its children's branches
  std::atomic<bool> free_to_go_{false};
  Doorbell stop_;
  Event all_left_;
  std::thread thread_;
};

}  // namespace lamellar::detail
