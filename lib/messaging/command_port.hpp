#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "backends/lamella.hpp"

namespace lamellar::detail {

/// Sends commands without ever being refused: what the lamella cannot take now is kept and
/// offered again. The command queue's slots bound how much that can be. Not thread-safe.
class CommandPort {
 public:
  explicit CommandPort(Lamella& lamella) : lamella_(lamella) {}

  void send(Pe pe, std::uint64_t header, Bytes payload) {
    if ((refused_.empty() || !refused_.contains(pe)) && lamella_.send(pe, header, payload)) return;
    refused_[pe].push_back({header, {payload.begin(), payload.end()}});
  }

  /// False when nothing more was taken.
  bool retry() {
    bool any = false;
    for (auto peer = refused_.begin(); peer != refused_.end();) {
      std::deque<Command>& commands = peer->second;
      while (!commands.empty() &&
             lamella_.send(peer->first, commands.front().header, commands.front().payload)) {
        commands.pop_front();
        any = true;
      }
      peer = commands.empty() ? refused_.erase(peer) : std::next(peer);
    }
    return any;
  }

  [[nodiscard]] bool must_retry() const noexcept { return !refused_.empty(); }

 private:
  struct Command {
    std::uint64_t header;
    std::vector<std::byte> payload;
  };

  Lamella& lamella_;
  std::map<Pe, std::deque<Command>> refused_;
};

}  // namespace lamellar::detail
