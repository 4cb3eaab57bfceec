#pragma once

#include <bit>
#include <cstddef>
#include <vector>

#include "lib/collectives/signature.hpp"
#include "lib/messaging/messenger.hpp"

// Steps with plain bytes or none, which need no measuring.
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

/// For a collective whose elements are bytes.
inline void send_routed_step(const TeamState& team, Pe pe, const Step& step,
                             const Collective& collective, Slice slice) {
  const std::size_t size = sizeof step + slice.size();
  std::vector<std::byte> batch(run_size(size));
  Writer out(batch);
  encode(out, service_header(ServiceId::collectives, team.id, size));
  encode(out, step);
  if (slice.size() != 0) collective.write(out, slice);
  team.attribute<Messenger>().send_routed(pe, batch);
}

}  // namespace lamellar::detail
