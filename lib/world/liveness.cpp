#include "lib/world/liveness.hpp"

#include <pthread.h>

#include <vector>

#include <fmt/core.h>

namespace lamellar::detail {
namespace {

constexpr char leaving = 'L';  // to the hub
constexpr char go = 'G';       // from the hub, once all are leaving
constexpr char failed = 'F';   // the job is over, and the reason has been printed

}  // namespace

Liveness::Liveness(HostStar& star) : star_(star) {
  if (star.links().empty()) return;
  set_failure_observer(this);
  thread_ = std::thread([this] { or_fail([this] { watch(); }); });
}

Liveness::~Liveness() {
  if (!thread_.joinable()) return;
  stop_.ring();
  thread_.join();
  set_failure_observer(nullptr);
}

void Liveness::leave() {
  if (star_.is_hub()) {
    count_leaver();
  } else {
    star_.links().front().socket.send(leaving);
  }
  all_left_.wait();
}

void Liveness::watch() {
  pthread_setname_np(pthread_self(), "lam-liveness");
  std::vector<pollfd> fds;
  for (const HostStar::Link& link : star_.links()) fds.push_back(link.socket.readable());
  fds.push_back({stop_.fd(), POLLIN, 0});
  while (poll_until(fds, never) && fds.back().revents == 0) {
    for (std::size_t i = 0; i < star_.links().size(); ++i) {
      if (fds[i].revents != 0 && !handle(star_.links()[i])) return;
    }
  }
}

/// False once PEs are free to end.
bool Liveness::handle(const HostStar::Link& link) {
  const std::optional<Packet> packet = link.socket.receive();
  if (leavers_ == star_.members().size()) return false;
  if (!packet) {
    fail(fmt::format("PE {} ended before the job did: it was killed, crashed or called exit",
                     link.pe),
         peer_failure_status);
  }
  if (packet->kind == failed) {
    if (star_.is_hub()) tell_all(failed);
    exit_now(peer_failure_status);
  }
  if (packet->kind == leaving) return !count_leaver();
  all_left_.set();
  return false;
}

/// At the hub. True for the last.
bool Liveness::count_leaver() {
  if (++leavers_ < star_.members().size()) return false;
  tell_all(go);
  all_left_.set();
  return true;
}

void Liveness::tell_all(char news) const {
  for (const HostStar::Link& link : star_.links()) link.socket.send(news);
}

void Liveness::on_failure(int /*status*/) noexcept { tell_all(failed); }

}  // namespace lamellar::detail
