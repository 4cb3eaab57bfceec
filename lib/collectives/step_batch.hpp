#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstring>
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

/// Most values are one word, or none.
[[gnu::always_inline]] inline void copy_plain_value(std::byte* to, Bytes value) noexcept {
  if (value.size() == sizeof(std::uint64_t)) {
    std::memcpy(to, value.data(), sizeof(std::uint64_t));
  } else if (!value.empty()) {
    std::memcpy(to, value.data(), value.size());
  }
}

[[gnu::noinline]] inline void send_step_by_channel(const TeamState& team, Pe pe, Step step,
                                                   Bytes value) noexcept {
  const auto batch = step_batch<most_plain_value>(team, step, value);
  Channel& channel = team.attribute<Messenger>().channel();
  const ScopedLock lock(channel);
  channel.send(pe, Lane::control, batch.bytes());
}

/// `fastbox` is that PE's, or null.
[[gnu::always_inline]] inline void send_plain_step(FastboxPair* fastbox, const TeamState& team,
                                                   Pe pe, Step step, Bytes value) {
  static_assert(run_size(sizeof step + most_plain_value) <= Fastbox::capacity);
  const std::size_t size = sizeof step + value.size();
  const auto write = [&](std::byte* at) __attribute__((always_inline)) {
    service_words(ServiceId::collectives, team.id, size).write(at);
    write_fixed(at, step);
    copy_plain_value(at, value);
  };
  if (fastbox == nullptr || !fastbox->send(CommandQueue::control_header(), run_size(size), write))
    send_step_by_channel(team, pe, step, value);
}

inline void send_plain_step(const TeamState& team, Pe pe, Step step, Bytes value = {}) {
  send_plain_step(team.attribute<Messenger>().channel().fastbox(pe), team, pe, step, value);
}

/// If that very step is the oldest in the fastbox, calls `use` with its value, and removes it
/// unless that gives false.
template <std::predicate<Bytes> Use>
[[gnu::always_inline]] inline bool take_plain_step(FastboxPair& fastbox, const TeamState& team,
                                                   Step step, Use use) {
  return fastbox.receive([&](std::uint16_t /*header*/, Bytes batch) __attribute__((always_inline)) {
    const RunWords run = RunWords::read(batch.data());
    if (run.team_and_kind != service_words(ServiceId::collectives, team.id, 0).team_and_kind ||
        std::memcmp(&batch[sizeof run], &step, sizeof step) != 0)
      return false;
    return use(batch.subspan(sizeof run + sizeof step, run.extent.bytes() - sizeof step));
  });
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
