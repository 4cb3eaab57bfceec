#include "backends/local/local_lamella.hpp"

#include <utility>

namespace lamellar::detail {

bool LocalLamella::send(Pe /*pe*/, std::uint64_t header, Bytes payload) {
  commands_.push(my_pe_, header, payload);
  pending_.store(true, std::memory_order_relaxed);
  if (std::exchange(armed_, false)) doorbell_.ring();
  return true;
}

bool LocalLamella::poll(CommandSink& sink) {
  pending_.store(false, std::memory_order_relaxed);
  return commands_.deliver(sink);
}

Lamella::Rest LocalLamella::arm() {
  armed_ = commands_.empty();
  return armed_ ? Rest::sound : Rest::none;
}

}  // namespace lamellar::detail
