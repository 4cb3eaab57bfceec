#include "lib/membership/liveness_link.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include <doctest/doctest.h>

using namespace lamellar::detail;

namespace {

/// The bytes that this thread's sockets have room for; negative for no limit.
thread_local ssize_t socket_room = -1;

}  // namespace

// TCP takes part of a record only when its buffer happens to end there.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t send(int socket, const void* bytes, std::size_t size, int flags) {
  if (socket_room == 0) return errno = EAGAIN, -1;
  if (socket_room > 0) {
    size = std::min(size, static_cast<std::size_t>(socket_room));
    socket_room -= static_cast<ssize_t>(size);
  }
  return sendto(socket, bytes, size, flags, nullptr, 0);
}

TEST_CASE("a message that cannot wait never lands inside one that has begun") {
  using Kind = LivenessMessage::Kind;
  for (ssize_t room = 1; room < ssize_t{sizeof(LivenessMessage)}; ++room) {
    std::array<int, 2> ends{};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
    LivenessLink sender(1, UniqueFd(ends[0]));
    LivenessLink receiver(0, UniqueFd(ends[1]));
    socket_room = room;
    sender.tell({.kind = Kind::probe, .number = 1, .pe = 2, .team = 3, .is_stuck = 1, .round = 4});
    socket_room = -1;
    sender.tell_at_once({.kind = Kind::failed, .number = 113});
    const LivenessMessage first = receiver.receive().value_or(LivenessMessage());
    const LivenessMessage second = receiver.receive().value_or(LivenessMessage());
    CHECK((first.kind == Kind::probe && first.team == 3 && first.round == 4));
    CHECK((second.kind == Kind::failed && second.number == 113));
  }
}
