#include "backends/local/local_lamella.hpp"

#include <utility>

namespace lamellar::detail {

bool LocalLamella::send(Pe /*pe*/, std::uint64_t header, Bytes payload) {
  commands_.push_back({header, payload.size()});
  payloads_.insert(payloads_.end(), payload.begin(), payload.end());
  pending_.store(true, std::memory_order_relaxed);
  if (std::exchange(armed_, false)) doorbell_.ring();
  return true;
}

bool LocalLamella::poll(CommandSink& sink) {
  if (commands_.empty()) return false;
  Bytes rest = payloads_;
  for (const Command& command : commands_) {
    sink.on_command(my_pe_, command.header, rest.first(command.size));
    rest = rest.subspan(command.size);
  }
  commands_.clear();
  payloads_.clear();
  pending_.store(false, std::memory_order_relaxed);
  return true;
}

Lamella::Rest LocalLamella::arm() {
  armed_ = commands_.empty();
  return armed_ ? Rest::sound : Rest::none;
}

}  // namespace lamellar::detail
