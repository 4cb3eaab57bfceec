#include "lib/membership/liveness_link.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <csignal>
#include <utility>

namespace lamellar::detail {

LivenessLink::LivenessLink(Pe pe, UniqueFd socket) : pe_(pe), socket_(std::move(socket)) {
  // An exit notice must leave before the process does. A Unix socket refuses this, and needs none.
  const int on = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

void LivenessLink::tell(const LivenessMessage& message) {
  {
    const ScopedLock lock(mutex_);
    unsent_.append(reinterpret_cast<const char*>(&message), sizeof message);
  }
  flush();
}

void LivenessLink::flush() {
  const ScopedLock lock(mutex_);
  while (!unsent_.empty()) {
    // One at a time, as a Unix socket keeps the boundaries.
    const std::size_t size = (unsent_.size() - 1) % sizeof(LivenessMessage) + 1;
    const auto sent = ::send(socket_.get(), unsent_.data(), size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno == EAGAIN) return;
    // A neighbour that has gone is noticed by reading.
    unsent_.erase(0, sent < 0 ? size : static_cast<std::size_t>(sent));
  }
}

void LivenessLink::tell_at_once(const LivenessMessage& message) const noexcept {
  ::send(socket_.get(), &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

pollfd LivenessLink::events() {
  const ScopedLock lock(mutex_);
  return {socket_.get(), static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
}

std::optional<LivenessMessage> LivenessLink::receive() {
  while (received_ < sizeof(LivenessMessage)) {
    const auto size = recv(socket_.get(), &partial_[received_], sizeof(LivenessMessage) - received_,
                           MSG_DONTWAIT);
    // A neighbour that closed with messages unread is reported once, ahead of what it had sent.
    if (size < 0 && errno == ECONNRESET) continue;
    closed_ = size == 0 || (size < 0 && errno != EAGAIN);
    if (size <= 0) return std::nullopt;
    received_ += static_cast<std::size_t>(size);
  }
  received_ = 0;
  return std::bit_cast<LivenessMessage>(partial_);
}

void LivenessLink::signal_neighbour(int number) const noexcept {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid > 0 &&
      peer.pid != getpid())
    kill(peer.pid, number);
}

}  // namespace lamellar::detail
