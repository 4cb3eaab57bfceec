#pragma once

#include <cstdint>
#include <vector>

#include "backends/lamella.hpp"

namespace lamellar::detail {

/// Keeps copies of commands until the next poll.
class CommandBuffer {
 public:
  [[nodiscard]] bool empty() const noexcept { return commands_.empty(); }

  void push(Pe source, std::uint64_t header, Bytes payload) {
    commands_.push_back({source, header, payload.size()});
    payloads_.insert(payloads_.end(), payload.begin(), payload.end());
  }

  /// False when there were none.
  bool deliver(CommandSink& sink) {
    if (empty()) return false;
    Bytes rest = payloads_;
    for (const Command& command : commands_) {
      sink.on_command(command.source, command.header, rest.first(command.size));
      rest = rest.subspan(command.size);
    }
    commands_.clear();
    payloads_.clear();
    if (payloads_.capacity() > most_kept) payloads_.shrink_to_fit();
    return true;
  }

 private:
  static constexpr std::size_t most_kept = std::size_t{1} << 20;

  struct Command {
    Pe source;
    std::uint64_t header;
    std::size_t size;
  };

  std::vector<Command> commands_;
  std::vector<std::byte> payloads_;
};

}  // namespace lamellar::detail
