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
constexpr char received = 'R';
constexpr char error = 'E';

std::string describe_departure(Pe pe) { return fmt::format("PE {} ended during start-up", pe); }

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

std::vector<Packet> HostStar::all_gather(std::string_view bytes, std::span<const int> fds) {
  if (is_hub()) return gather_at_hub(bytes, fds);
  const Link& hub = links_.front();
  hub.socket.send(data, bytes, fds);
  const Deadline deadline = deadline_after(timeout_ + members_patience);
  std::vector<Packet> all(members_.size());
  for (Packet& packet : all) packet = receive(hub, deadline);
  hub.socket.send(received);
  return all;
}

UniqueFd HostStar::broadcast(UniqueFd fd) {
  if (!is_hub()) {
    return std::move(
        receive(links_.front(), deadline_after(timeout_ + members_patience)).fds.at(0));
  }
  for (const Link& link : links_) link.socket.send(data, {}, std::array{fd.get()});
  return fd;
}

std::vector<Packet> HostStar::gather_at_hub(std::string_view bytes, std::span<const int> fds) {
  const Deadline deadline = deadline_after(timeout_);
  std::vector<Packet> all(1);
  all[0].bytes = bytes;
  for (const int fd : fds) all[0].fds.push_back(duplicate(fd));
  for (const Link& link : links_) all.push_back(receive(link, deadline));
  // One member at a time: the kernel counts descriptors in transit against `ulimit -n`.
  for (const Link& link : links_) {
    for (const Packet& packet : all) {
      std::vector<int> copies(packet.fds.size());
      std::ranges::transform(packet.fds, copies.begin(), &UniqueFd::get);
      link.socket.send(data, packet.bytes, copies);
    }
    receive(link, deadline);
  }
  return all;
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
