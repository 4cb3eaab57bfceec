#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "backends/lamella.hpp"

namespace lamellar::detail {

/// Uses a lamella without ever being refused: what it cannot take now is kept and offered again.
/// The callers bound how much that can be. Not thread-safe.
class Port {
 public:
  explicit Port(Lamella& lamella) : lamella_(lamella) {}

  [[nodiscard]] Lamella& lamella() const noexcept { return lamella_; }

  void send(Pe pe, std::uint64_t header, Bytes payload) {
    if ((refused_.empty() || !refused_.contains(pe)) && lamella_.send(pe, header, payload)) return;
    keep_command(pe, header, payload);
  }

  /// The transfer's key must live until it is complete.
  void transfer(const Transfer& transfer, Completion& completion) {
    if (!refused_.contains(transfer.pe) && lamella_.transfer(transfer, completion)) return;
    refused_[transfer.pe].push_back({0, {}, transfer, &completion});
  }

  /// False when nothing more was taken. The peers take turns, as they may share what has run out.
  bool retry() {
    bool any = false;
    auto peer = refused_.upper_bound(last_served_);
    for (std::size_t left = refused_.size(); left != 0; --left) {
      if (peer == refused_.end()) peer = refused_.begin();
      std::deque<Call>& calls = peer->second;
      for (; !calls.empty() && repeat(peer->first, calls.front()); any = true) {
        calls.pop_front();
        last_served_ = peer->first;
      }
      peer = calls.empty() ? refused_.erase(peer) : std::next(peer);
    }
    return any;
  }

  [[nodiscard]] bool must_retry() const noexcept { return !refused_.empty(); }

 private:
  /// A transfer if it has a completion, and else a command.
  struct Call {
    std::uint64_t header;
    std::vector<std::byte> payload;
    Transfer transfer;
    Completion* completion;
  };

  [[gnu::noinline]] void keep_command(Pe pe, std::uint64_t header, Bytes payload) {
    refused_[pe].push_back({header, {payload.begin(), payload.end()}, {}, nullptr});
  }

  bool repeat(Pe pe, const Call& call) {
    return call.completion != nullptr ? lamella_.transfer(call.transfer, *call.completion)
                                      : lamella_.send(pe, call.header, call.payload);
  }

  Lamella& lamella_;
  std::map<Pe, std::deque<Call>> refused_;
  Pe last_served_ = 0;
};

}  // namespace lamellar::detail
