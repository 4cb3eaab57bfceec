#include "tools/run/peer_link.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "lib/support/bytes.hpp"

namespace lamellar::run {

PeerLink::PeerLink(detail::UniqueFd socket, detail::Seconds timeout) : socket_(std::move(socket)) {
  const auto set = [this](int level, int option, int value) {
    detail::checked(setsockopt(socket_.get(), level, option, &value, sizeof value),
                    "set up a socket");
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  if (timeout == detail::Seconds{}) return;
  // Probes are whole seconds apart, and at most 32767.
  const int seconds = static_cast<int>(std::clamp(timeout.count(), 2.0, 100'000.0));
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, (seconds + 3) / 4);
  set(IPPROTO_TCP, TCP_KEEPINTVL, (seconds + 3) / 4);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, 1000 * seconds);
}

// A message goes as a string does, after its length. A peer that has gone is noticed by reading.
void PeerLink::send(const PeerMessage& message) {
  const std::string bytes = detail::to_bytes(detail::to_bytes(message));
  for (std::string_view rest = bytes; socket_ && !rest.empty();) {
    const auto sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      rest.remove_prefix(static_cast<std::size_t>(sent));
      continue;
    }
    if (errno != EAGAIN) return;
    pollfd writable{socket_.get(), POLLOUT, 0};
    detail::poll_until({&writable, 1}, detail::never);
  }
}

std::optional<PeerMessage> PeerLink::receive() {
  constexpr std::size_t head = sizeof(std::uint64_t);
  for (;;) {
    if (unread_.size() >= head) {
      if (const auto size = detail::from_bytes<std::uint64_t>(unread_);
          size <= unread_.size() - head) {
        auto message =
            detail::from_bytes<PeerMessage>(std::string_view(unread_).substr(head, size));
        unread_.erase(0, head + size);
        return message;
      }
    }
    std::array<char, 4096> block{};
    const auto size = recv(socket_.get(), block.data(), block.size(), MSG_DONTWAIT);
    if (size <= 0) {
      if (size == 0 || errno != EAGAIN) socket_ = {};
      return {};
    }
    unread_.append(block.data(), static_cast<std::size_t>(size));
  }
}

}  // namespace lamellar::run
