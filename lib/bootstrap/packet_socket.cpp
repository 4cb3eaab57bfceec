#include "lib/bootstrap/packet_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/support/hash.hpp"

namespace lamellar::detail {
namespace {

constexpr std::size_t most_fds = 4;

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(most_fds * sizeof(int))> bytes{};
};

class Address {
 public:
  explicit Address(std::string_view name) {
    // The hash makes a name of any length fit, and the leading zero makes it abstract.
    const std::string path = fmt::format("lamellar/{}/{:016x}", geteuid(), stable_hash(name));
    path.copy(&address_.sun_path[1], path.size());
    size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + path.size());
  }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  [[nodiscard]] socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t size_;
};

}  // namespace

PacketSocket PacketSocket::open(int flags) {
  return PacketSocket(UniqueFd(
      checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0), "open a Unix socket")));
}

std::optional<PacketSocket> PacketSocket::listen(std::string_view name) {
  PacketSocket socket = open();
  const Address address(name);
  const int bound = bind(socket.fd_.get(), address.get(), address.size());
  if (bound < 0 && errno == EADDRINUSE) return {};
  checked(bound, "name a Unix socket");
  checked(::listen(socket.fd_.get(), SOMAXCONN), "listen on a Unix socket");
  return socket;
}

std::optional<PacketSocket> PacketSocket::connect(std::string_view name, IfBusy if_busy) {
  PacketSocket socket = open(if_busy == IfBusy::give_up ? SOCK_NONBLOCK : 0);
  const Address address(name);
  const int connected = ::connect(socket.fd_.get(), address.get(), address.size());
  if (connected < 0 && errno == EAGAIN) return PacketSocket();
  if (connected < 0 && (errno == ECONNREFUSED || errno == EINTR)) return {};
  checked(connected, "connect a Unix socket");
  if (!socket.peer_is_same_user()) {
    throw Error("another user's process holds this job's socket; choose another LAMELLAR_JOB_ID");
  }
  return socket;
}

std::optional<PacketSocket> PacketSocket::accept() const {
  PacketSocket socket(UniqueFd(static_cast<int>(checked(
      TEMP_FAILURE_RETRY(accept4(fd_.get(), nullptr, nullptr, SOCK_CLOEXEC)), "accept a PE"))));
  if (!socket.peer_is_same_user()) return {};
  return socket;
}

ucred PacketSocket::peer() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  checked(getsockopt(fd_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size), "identify a peer");
  return peer;
}

bool PacketSocket::peer_is_same_user() const { return peer().uid == geteuid(); }

bool PacketSocket::try_send(char kind, std::string_view bytes, std::span<const int> fds) const {
  std::array<iovec, 2> parts{{{&kind, 1}, {const_cast<char*>(bytes.data()), bytes.size()}}};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  ControlBuffer control;
  if (!fds.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
    auto* header = reinterpret_cast<cmsghdr*>(control.bytes.data());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(fds.size_bytes());
    std::memcpy(CMSG_DATA(header), fds.data(), fds.size_bytes());
  }
  const auto sent = TEMP_FAILURE_RETRY(sendmsg(fd_.get(), &message, MSG_NOSIGNAL));
  if (sent < 0 && errno == ETOOMANYREFS) return false;
  if (sent < 0 && errno != EPIPE && errno != ECONNRESET) throw_system_error("send to a PE");
  return true;
}

void PacketSocket::send(const Packet& packet) const {
  std::vector<int> fds;
  for (const UniqueFd& fd : packet.fds) fds.push_back(fd.get());
  if (!try_send(packet.kind, packet.bytes, fds))
    throw Error("too many descriptors are on their way between processes; raise `ulimit -n`");
}

std::optional<Packet> PacketSocket::receive() const {
  const auto peek = [this] {
    return TEMP_FAILURE_RETRY(recv(fd_.get(), nullptr, 0, MSG_PEEK | MSG_TRUNC));
  };
  auto size = peek();
  // A peer that left without reading is reported once, ahead of what it sent before leaving.
  if (size < 0 && errno == ECONNRESET) size = peek();
  if (checked(size, "receive from a PE") == 0) return {};

  Packet packet;
  packet.bytes.resize(static_cast<std::size_t>(size) - 1);
  std::array<iovec, 2> parts{{{&packet.kind, 1}, {packet.bytes.data(), packet.bytes.size()}}};
  ControlBuffer control;
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  message.msg_control = control.bytes.data();
  message.msg_controllen = control.bytes.size();
  while (recvmsg(fd_.get(), &message, MSG_CMSG_CLOEXEC) < 0) {
    if (errno != EINTR && errno != ECONNRESET) throw_system_error("receive from a PE");
  }
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message)) {
    std::vector<int> fds((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(fds.data(), CMSG_DATA(header), fds.size() * sizeof(int));
    for (const int fd : fds) packet.fds.emplace_back(fd);
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) {
    throw Error("cannot take a PE's shared memory: too many open files; raise `ulimit -n`");
  }
  return packet;
}

}  // namespace lamellar::detail
