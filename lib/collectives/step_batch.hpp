#pragma once

#include <bit>
#include <cstddef>

#include "lib/collectives/signature.hpp"
#include "lib/messaging/messenger.hpp"

// Steps with a few plain bytes or none, which need no measuring.
namespace lamellar::detail {

inline constexpr std::size_t most_plain_value = 64;

template <std::size_t MostValue>
auto step_batch(const TeamState& team, const Step& step, Bytes value = {}) noexcept {
  return ControlBatch<sizeof step + MostValue>(ServiceId::collectives, team.id,
                                               std::as_bytes(std::span(&step, 1)), value);
}

inline CompletionData step_completion_data(const TeamState& team, const Step& step) noexcept {
  return std::bit_cast<CompletionData>(step_batch<0>(team, step));
}

inline void send_plain_step(const TeamState& team, Pe pe, const Step& step, Bytes value = {}) {
  const auto batch = step_batch<most_plain_value>(team, step, value);
  Channel& channel = team.attribute<Messenger>().channel();
  const ScopedLock lock(channel);
  channel.send(pe, Lane::control, batch.bytes());
}

}  // namespace lamellar::detail
