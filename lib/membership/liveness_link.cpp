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
    unsent_.push_back(message);
  }
  flush();
}

void LivenessLink::flush() {
  const ScopedLock lock(mutex_);
  while (!unsent_.empty() && write(&unsent_.front())) unsent_.pop_front();
  if (rest_ != 0) write(nullptr);
}

void LivenessLink::tell_at_once(const LivenessMessage& message) const noexcept { write(&message); }

bool LivenessLink::write(const LivenessMessage* message) const noexcept {
  // Not for ever, as the writer may be the thread that a signal has interrupted.
  constexpr int most_milliseconds = 200;
  for (int waited = 0; is_writing_.exchange(true); ++waited) {
    if (waited == most_milliseconds) return false;
    poll(nullptr, 0, 1);
  }
  const bool is_clear = send_rest();
  if (is_clear && message != nullptr) {
    begun_ = std::bit_cast<Record>(*message);
    rest_ = begun_.size();
    send_rest();
  }
  is_writing_ = false;
  return is_clear;
}

bool LivenessLink::send_rest() const noexcept {
  while (rest_ != 0) {
    const auto sent =
        ::send(socket_.get(), &begun_[begun_.size() - rest_], rest_, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno == EAGAIN) return false;
    // A neighbour that has gone is noticed by reading.
    rest_ -= sent < 0 ? rest_.load() : static_cast<std::size_t>(sent);
  }
  return true;
}

pollfd LivenessLink::events() {
  const ScopedLock lock(mutex_);
  const bool has_more = !unsent_.empty() || rest_ != 0;
  return {socket_.get(), static_cast<short>(has_more ? POLLIN | POLLOUT : POLLIN), 0};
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
