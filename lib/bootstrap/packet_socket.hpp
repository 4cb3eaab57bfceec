#pragma once

#include <sys/socket.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/support/posix.hpp"

namespace lamellar::detail {

/// One message on a PacketSocket.
struct Packet {
  char kind = 0;
  std::string bytes;
  std::vector<UniqueFd> fds;
};

/// A Unix socket that keeps message boundaries and can pass descriptors. Its name is in the
/// abstract namespace, so it leaves no file, and it talks only to processes of the same user.
class PacketSocket {
 public:
  PacketSocket() = default;

  /// Nothing if the name is taken.
  static std::optional<PacketSocket> listen(std::string_view name);

  /// What to do while a listener's queue is full. Giving up gives an empty socket.
  enum class IfBusy : std::uint8_t { wait, give_up };

  /// Nothing if nobody listens yet. Throws Error if another user does.
  static std::optional<PacketSocket> connect(std::string_view name, IfBusy if_busy = IfBusy::wait);

  /// Nothing if the caller is another user.
  [[nodiscard]] std::optional<PacketSocket> accept() const;

  /// Sending to a peer that has gone does nothing: the next `receive` reports it.
  void send(char kind, std::string_view bytes = {}) const {
    static_cast<void>(try_send(kind, bytes, {}));
  }

  /// The same with descriptors. False while the user has too many in transit, which the kernel
  /// counts against `ulimit -n`.
  [[nodiscard]] bool try_send(char kind, std::string_view bytes, std::span<const int> fds) const;

  /// Throws Error where that gives false.
  void send(const Packet& packet) const;

  /// Blocks. Nothing once the peer has gone.
  [[nodiscard]] std::optional<Packet> receive() const;

  [[nodiscard]] ucred peer() const;

  /// For poll_until. An empty socket never has an event.
  [[nodiscard]] pollfd readable() const noexcept { return {fd_.get(), POLLIN, 0}; }
  [[nodiscard]] UniqueFd release() && noexcept { return std::move(fd_); }
  explicit operator bool() const noexcept { return static_cast<bool>(fd_); }

 private:
  explicit PacketSocket(UniqueFd fd) : fd_(std::move(fd)) {}
  static PacketSocket open(int flags = 0);
  [[nodiscard]] bool peer_is_same_user() const;

  UniqueFd fd_;
};

}  // namespace lamellar::detail
