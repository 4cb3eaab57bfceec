#pragma once

#include <span>
#include <string>
#include <thread>

#include "lib/bootstrap/packet_socket.hpp"
#include "lib/membership/census.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// A PE that leaves during start-up may have met an error that every PE is about to throw, and
/// the program may catch. The others allow a moment for theirs to come, and to stop their watch.
bool rings_within_grace(const Doorbell& stop);

/// Watches a host's PEs from when they know of each other until liveness takes over. Each holds a
/// socket open that nobody accepts on, so that the others can tell a slow PE from a dead one.
class StartupWatchdog {
 public:
  explicit StartupWatchdog(std::size_t num_pes);
  StartupWatchdog(const StartupWatchdog&) = delete;
  StartupWatchdog& operator=(const StartupWatchdog&) = delete;
  ~StartupWatchdog() { end(); }

  /// For this PE's PeerInfo.
  [[nodiscard]] const std::string& token() const noexcept { return token_; }

  /// From now on the job ends if one of them does.
  void begin(const Census& census, Pe my_pe);
  void end();

 private:
  const std::string token_ = random_token();
  std::optional<PacketSocket> beacon_;
  Doorbell stop_;
  std::thread thread_;
};

}  // namespace lamellar::detail
