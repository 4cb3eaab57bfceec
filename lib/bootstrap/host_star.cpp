#include "lib/bootstrap/host_star.hpp"

#include <algorithm>
#include <array>
#include <sstream>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

using namespace std::chrono_literals;

/// The hub knows who is missing, from this star or the one before, so its deadline should pass
/// first.
constexpr auto members_patience = 1s;

constexpr char hello = 'H';
constexpr char data = 'D';
constexpr char more_data = 'M';
constexpr char error = 'E';

std::string describe_departure(Pe pe) { return fmt::format("PE {} ended during start-up", pe); }

/// A packet must fit the socket's buffer.
void send_in_pieces(const PacketSocket& socket, std::string_view bytes) {
  constexpr std::size_t largest_piece = std::size_t{32} << 10;
  for (; bytes.size() > largest_piece; bytes.remove_prefix(largest_piece))
    socket.send(more_data, bytes.substr(0, largest_piece));
  socket.send(data, bytes);
}

}  // namespace

HostStar::HostStar(std::string_view name, std::vector<Pe> members, Pe my_pe, Seconds timeout)
    : members_(std::move(members)), my_pe_(my_pe), timeout_(timeout) {
  if (members_.size() == 1) return;
  if (is_hub()) {
    admit_members(name);
  } else {
    join_hub(name);
  }
}

void HostStar::admit_members(std::string_view name) {
  const auto listener = PacketSocket::listen(name);
  if (!listener) {
    throw Error(
        fmt::format("another process is already PE {} of a job with this LAMELLAR_JOB_ID", my_pe_));
  }
  const Deadline deadline = deadline_after(timeout_);
  std::vector<PacketSocket> strangers;
  while (links_.size() + 1 < members_.size()) {
    std::vector<pollfd> fds{listener->readable()};
    for (const PacketSocket& stranger : strangers) fds.push_back(stranger.readable());
    for (const Link& link : links_) fds.push_back({link.socket.readable().fd, POLLRDHUP, 0});
    if (!poll_until(fds, deadline)) {
      std::vector<Pe> missing(members_.begin() + 1, members_.end());
      for (const Link& link : links_) std::erase(missing, link.pe);
      throw_everywhere(describe_missing(missing, timeout_));
    }
    for (std::size_t i = 0; i < links_.size(); ++i) {
      if (fds[1 + strangers.size() + i].revents != 0) {
        throw_everywhere(describe_departure(links_[i].pe));
      }
    }
    for (std::size_t i = 0; i < strangers.size(); ++i) {
      if (fds[1 + i].revents != 0) admit(std::exchange(strangers[i], {}));
    }
    std::erase_if(strangers, [](const PacketSocket& stranger) { return !stranger; });
    if (fds[0].revents == 0) continue;
    if (auto socket = listener->accept()) strangers.push_back(std::move(*socket));
  }
  std::ranges::sort(links_, {}, &Link::pe);
}

void HostStar::admit(PacketSocket socket) {
  const auto packet = socket.receive();
  Pe pe = 0;
  std::size_t count = 0;
  if (!packet || packet->kind != hello || !(std::istringstream(packet->bytes) >> pe >> count)) {
    return;
  }
  const bool taken = std::ranges::count(links_, pe, &Link::pe) != 0;
  links_.push_back({pe, std::move(socket)});
  if (count != members_.size()) {
    throw_everywhere(fmt::format("PE {} has LAMELLAR_NUM_PES={} but PE {} has {}", pe, count,
                                 my_pe_, members_.size()));
  }
  if (taken) {
    throw_everywhere(
        fmt::format("two processes have LAMELLAR_PE_ID={} and the same LAMELLAR_JOB_ID", pe));
  }
}

void HostStar::join_hub(std::string_view name) {
  const Deadline deadline = deadline_after(timeout_ + members_patience);
  for (auto pause = 100us;; pause = std::min<std::chrono::microseconds>(2 * pause, 10ms)) {
    if (auto socket = PacketSocket::connect(name)) {
      socket->send(hello, fmt::format("{} {}", my_pe_, members_.size()));
      links_.push_back({members_.front(), std::move(*socket)});
      return;
    }
    if (Clock::now() >= deadline) throw Error(describe_missing(members().first(1), timeout_));
    std::this_thread::sleep_for(pause);
  }
}

std::string HostStar::ask_hub(std::string bytes, FunctionRef<void(std::span<std::string>)> answer) {
  if (!is_hub()) {
    send_in_pieces(links_.front().socket, bytes);
    return receive_pieces(links_.front(), deadline_after(timeout_ + members_patience));
  }
  const Deadline deadline = deadline_after(timeout_);
  std::vector<std::string> all{std::move(bytes)};
  for (const Link& link : links_) all.push_back(receive_pieces(link, deadline));
  answer(all);
  for (std::size_t i = 0; i < links_.size(); ++i) send_in_pieces(links_[i].socket, all[i + 1]);
  return std::move(all.front());
}

UniqueFd HostStar::broadcast(UniqueFd fd) {
  if (!is_hub()) {
    return std::move(
        receive(links_.front(), deadline_after(timeout_ + members_patience)).fds.at(0));
  }
  const Deadline deadline = deadline_after(timeout_);
  for (const Link& link : links_) {
    while (!link.socket.try_send(data, {}, std::array{fd.get()})) {
      if (Clock::now() >= deadline)
        throw_everywhere("too many descriptors are on their way between PEs; raise `ulimit -n`");
      std::this_thread::sleep_for(1ms);
    }
  }
  return fd;
}

std::string HostStar::receive_pieces(const Link& link, Deadline deadline) {
  std::string bytes;
  for (;;) {
    const Packet piece = receive(link, deadline);
    bytes += piece.bytes;
    if (piece.kind != more_data) return bytes;
  }
}

Packet HostStar::receive(const Link& link, Deadline deadline) {
  pollfd fd = link.socket.readable();
  if (!poll_until({&fd, 1}, deadline)) throw_everywhere(describe_missing({&link.pe, 1}, timeout_));
  auto packet = link.socket.receive();
  // Every other member sees the hub go, and one of them is enough to say so.
  if (!packet && !is_hub()) throw_on_all<Error>(describe_departure(link.pe), my_pe_ == members_[1]);
  if (!packet) throw_everywhere(describe_departure(link.pe));
  if (packet->kind == error) throw_on_all<Error>(packet->bytes, false);
  return std::move(*packet);
}

void HostStar::throw_everywhere(const std::string& reason) const {
  if (is_hub()) {
    for (const Link& link : links_) link.socket.send(error, reason);
  }
  throw Error(reason);
}

}  // namespace lamellar::detail
