#pragma once

#include <optional>
#include <set>
#include <vector>

#include "lib/bootstrap/supervisor.hpp"
#include "lib/checkpoint/keeper.hpp"

namespace lamellar::run {

/// The launcher's end of each PE's Supervisor, for one attempt. A PE that outlives it is killed.
class PeService {
 public:
  PeService(const detail::Attempt& attempt, detail::Keeper& keeper);

  void watch(std::vector<pollfd>& fds) const;
  /// Answers all that has come, without waiting.
  void serve();

  /// The first loss that a PE has reported.
  [[nodiscard]] const std::optional<detail::Loss>& suspected() const noexcept { return suspected_; }

  /// False for a script that only runs the PE.
  [[nodiscard]] bool is_pe(pid_t process) const { return pes_.contains(process); }

 private:
  void serve(detail::PacketSocket& socket);

  detail::Keeper& keeper_;
  detail::PacketSocket listener_;
  std::vector<detail::PacketSocket> sockets_;
  std::set<pid_t> pes_;
  std::optional<detail::Loss> suspected_;
};

}  // namespace lamellar::run
