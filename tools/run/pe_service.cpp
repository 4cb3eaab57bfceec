#include "tools/run/pe_service.hpp"

#include <lamellar/error.hpp>

#include "lib/support/bytes.hpp"

namespace lamellar::run {

using detail::PacketSocket;

PeService::PeService(const detail::Attempt& attempt, detail::Keeper& keeper)
    : keeper_(keeper),
      listener_(PacketSocket::listen(attempt.socket_name()).value_or(PacketSocket())) {
  if (!listener_) throw Error("another process holds the launcher's socket");
}

void PeService::watch(std::vector<pollfd>& fds) const {
  for (const PacketSocket& socket : sockets_) fds.push_back(socket.readable());
  fds.push_back(listener_.readable());
}

void PeService::serve() {
  for (;;) {
    std::vector<pollfd> fds;
    watch(fds);
    if (!detail::poll_until(fds, detail::Clock::now())) return;
    for (std::size_t i = 0; i < sockets_.size(); ++i) {
      if (fds[i].revents != 0) serve(sockets_[i]);
    }
    std::erase_if(sockets_, [](const PacketSocket& socket) { return !socket; });
    if (fds.back().revents == 0) continue;
    if (std::optional<PacketSocket> socket = listener_.accept()) {
      pes_.insert(socket->peer().pid);
      sockets_.push_back(std::move(*socket));
    }
  }
}

void PeService::serve(PacketSocket& socket) {
  std::optional<detail::Packet> packet = socket.receive();
  if (!packet) {
    socket = {};
  } else if (packet->kind == detail::Supervisor::for_keeper) {
    socket.send(keeper_.serve(std::move(*packet)));
  } else if (!suspected_) {
    suspected_ = detail::from_bytes<detail::Loss>(packet->bytes);
  }
}

}  // namespace lamellar::run
