#include "lib/membership/startup_watchdog.hpp"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

std::string beacon_name(const std::string& token) { return token + "/beacon"; }

void keep_watch(std::span<const Pe> pes, std::span<const std::string> beacons, const Doorbell& stop,
                bool reports) {
  std::vector<PacketSocket> sockets;
  std::vector<pollfd> fds;
  for (const std::string& beacon : beacons) {
    // Past net.core.somaxconn a beacon takes no more, and then is watched by enough others.
    std::optional socket = PacketSocket::connect(beacon, PacketSocket::IfBusy::give_up);
    const bool is_gone = !socket;
    sockets.push_back(std::move(socket).value_or(PacketSocket()));
    fds.push_back(sockets.back().readable());
    if (is_gone) fds.back().revents = POLLHUP;
  }
  fds.push_back({stop.fd(), POLLIN, 0});
  const auto first_event = [&] {
    return static_cast<std::size_t>(std::ranges::find_if(fds, &pollfd::revents) - fds.begin());
  };
  if (first_event() == fds.size()) poll_until(fds, never);
  const std::size_t gone = first_event();
  if (gone == pes.size() || rings_within_grace(stop)) return;
  if (reports) fail(fmt::format("PE {} ended during start-up", pes[gone]), peer_failure_status);
  exit_after_report();
}

}  // namespace

bool rings_within_grace(const Doorbell& stop) {
  pollfd ring{stop.fd(), POLLIN, 0};
  return poll_until({&ring, 1}, deadline_after(std::chrono::milliseconds(700)));
}

StartupWatchdog::StartupWatchdog(std::size_t num_pes)
    : beacon_(num_pes > 1 ? PacketSocket::listen(beacon_name(token_)) : std::nullopt) {}

void StartupWatchdog::begin(const Census& census, Pe my_pe) {
  std::vector<Pe> pes = census.layout.pes_on_host_of(my_pe);
  // The first PE watches all the others. They all watch it, and one is enough to say that it ended.
  const bool reports = pes.front() == my_pe || pes[1] == my_pe;
  if (pes.front() != my_pe) pes.resize(1);
  const std::size_t skipped = std::erase(pes, my_pe);
  if (pes.empty()) return;
  std::vector<std::string> beacons(pes.size());
  std::ranges::transform(std::span(census.own.tokens).subspan(skipped), beacons.begin(),
                         beacon_name);
  thread_ = std::thread([=, this] { or_fail([&] { keep_watch(pes, beacons, stop_, reports); }); });
}

void StartupWatchdog::end() {
  stop_.ring();
  if (thread_.joinable()) thread_.join();
}

}  // namespace lamellar::detail
