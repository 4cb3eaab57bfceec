#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <lamellar/detail/messaging/delivery.hpp>
#include <lamellar/detail/messaging/packed.hpp>
#include <lamellar/detail/messaging/team_state.hpp>
#include <lamellar/detail/support/codec.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>

namespace lamellar::detail {

/// The open end of one thread's buffer for one next hop. Only that thread writes it; others may
/// ship the bytes that `written` has published, which never change.
struct alignas(64) Outbox {
  const Handler* handler = nullptr;  ///< The open run's handler, or null if none is open.
  const TeamState* team = nullptr;
  std::byte* data = nullptr;
  /// The owner releases it after each message, for the acquire of a thread that ships a copy. The
  /// owner's own loads are relaxed, and so is the reset, which is under the batcher's lock.
  std::atomic<Extent> written{};
  std::uint64_t limit = 0;
  /// The longest message that may be written inline, if its type does not fix its size.
  std::uint64_t longest_varied = 0;
  std::array<const Pinnable*, 2> pinned{};  ///< Some of what the buffer has pinned.

  void note_pinned(const Pinnable* object) noexcept {
    if (pinned[0] != object) pinned = {object, pinned[0]};
  }

  [[nodiscard]] bool has_pinned(const auto& value) const noexcept {
    if constexpr (IsHandle<std::remove_cvref_t<decltype(value)>>) {
      const Pinnable* object = object_of(value);
      return object == pinned[0] || object == pinned[1];
    } else {
      return true;
    }
  }
};

/// How a destination is reached on the grid.
struct Route {
  std::uint16_t column;  ///< Of the next hop, in the sender's row.
  std::uint16_t index;   ///< Among the destinations of that next hop.
};

/// Comes before each message in a buffer of the grid.
struct RecordHead {
  std::uint16_t index;
  std::uint16_t size;
};

/// A thread's outboxes on the grid. Both members are null where messages go direct.
struct GridOutboxes {
  const Route* routes = nullptr;  ///< By world PE.
  Outbox* boxes = nullptr;        ///< By column.
};

/// Is used in place of `current_outboxes` on the grid. Null on a thread that the user made.
LAMELLAR_EXPORT extern constinit thread_local const GridOutboxes* current_grid_outboxes
    [[gnu::tls_model("initial-exec")]];

/// Sends any message from any thread, and may wait for credit. `pe` is a world PE.
LAMELLAR_EXPORT void send_payload(TeamState& team, Pe pe, const Handler& handler, Payload payload);

/// A message that holds no handle, and fits a cache line with its headers.
struct PlainMessage {
  static constexpr std::size_t capacity = 32;

  alignas(8) std::array<std::byte, capacity> room;
  std::size_t size;
};

/// Like `send_payload`, but has nothing to measure.
LAMELLAR_EXPORT void send_plain(TeamState& team, Pe pe, const Handler& handler,
                                const PlainMessage& message);

/// Throws Error, as sending would, if a message holds a handle that one of the world PEs cannot
/// get.
LAMELLAR_EXPORT void check_receivers(const TeamState& team, std::span<const Pe> pes,
                                     Payload payload);

/// Appends a message of that size, with its head if it has one, if it continues the open run.
template <class... Values>
[[gnu::always_inline]] inline bool continue_run(Outbox& box, const TeamState& team,
                                                const Handler& handler, std::size_t size,
                                                const Values&... values) noexcept {
  const Extent written = box.written.load(std::memory_order_relaxed);
  if (box.handler == &handler && box.team == &team && written.bytes() + size <= box.limit &&
      (box.has_pinned(values) && ...)) [[likely]] {
    [[maybe_unused]] std::byte* at = box.data + written.bytes();
    prefetch_to_write(at + prefetch_distance);
    (detail::write_sized(at, values), ...);
    box.written.store(written + Extent::of(1, size), std::memory_order_release);
    return true;
  }
  return false;
}

template <class... Values>
inline constexpr std::size_t fixed_message_size = message_size((fixed_size<Values> + ... + 0));

template <class... Values>
concept FitPlainMessage =
    (Flat<Values> && ...) && (fixed_size<Values> + ... + 0) <= PlainMessage::capacity;

/// Tries `continue_run` where `send` has not: on the grid, and for messages whose size varies.
template <Sized... Values>
[[gnu::always_inline]] inline bool continue_other_run(const TeamState& team, Pe pe,
                                                      const Handler& handler,
                                                      const Values&... values) noexcept {
  constexpr bool is_fixed = (Fixed<Values> && ...);
  const std::size_t size = message_size((detail::wire_size(values) + ... + 0));
  if (Outbox* const boxes = current_outboxes; !is_fixed && boxes != nullptr) {
    return size <= boxes[pe].longest_varied &&
           continue_run(boxes[pe], team, handler, size, values...);
  }
  const GridOutboxes* const grid = current_grid_outboxes;
  if (grid == nullptr || grid->boxes == nullptr || !NoSuspendScope::may_send()) return false;
  const Route route = grid->routes[pe];
  Outbox& box = grid->boxes[route.column];
  const RecordHead head{route.index, static_cast<std::uint16_t>(size)};
  return (is_fixed || size <= box.longest_varied) &&
         continue_run(box, team, handler, sizeof head + size, head, values...);
}

/// The way for all messages but those of the hot path. It is kept out of the caller's loop.
template <class... Values>
[[gnu::noinline]] void send_out_of_line(TeamState& team, Pe pe, const Handler& handler,
                                        const Values&... values) {
  if constexpr ((Sized<Values> && ...)) {
    if (continue_other_run(team, pe, handler, values...)) return;
  }
  if constexpr (FitPlainMessage<Values...>) {
    PlainMessage message{{}, (fixed_size<Values> + ... + 0)};
    [[maybe_unused]] std::byte* at = message.room.data();
    (detail::write_fixed(at, values), ...);
    send_plain(team, pe, handler, message);
  } else {
    send_payload(team, pe, handler, [&](Writer& out) { (encode(out, values), ...); });
  }
}

/// A value whose address is passed on would have to be in memory on the hot path too.
template <class T>
[[gnu::always_inline]] inline decltype(auto) copy_if_small(const T& value) noexcept {
  if constexpr (Flat<T> && std::is_trivially_copy_constructible_v<T> && sizeof(T) <= 16) {
    return T(value);
  } else {
    return value;
  }
}

/// The hot path: a message of fixed size that continues the open run is a copy and a store.
template <class... Values>
[[gnu::always_inline]] inline void send(TeamState& team, Pe pe, const Handler& handler,
                                        const Values&... values) {
  if constexpr ((Fixed<Values> && ...)) {
    if (Outbox* const boxes = current_outboxes) [[likely]] {
      if (continue_run(boxes[pe], team, handler, fixed_message_size<Values...>, values...))
          [[likely]] {
        return;
      }
    }
  }
  send_out_of_line(team, pe, handler, copy_if_small(values)...);
}

/// Whether the program's handlers may change the caller's arguments, with no lock, whenever the
/// call waits. An operation that reads them after a wait must then copy them first.
LAMELLAR_EXPORT bool handlers_share_callers_data(const TeamState& team) noexcept;

/// Sends a message to every member, or throws Error and sends none. It calls `around(send_one)`
/// for each.
template <class Around, class... Values>
void send_to_all(TeamState& team, const Handler& handler, Around around, const Values&... values) {
  if constexpr (!(Flat<Values> && ...)) {
    check_receivers(team, team.world_pes, [&](Writer& out) { (encode(out, values), ...); });
  }
  const bool is_copied = team.size > 1 && handlers_share_callers_data(team);
  const Packed copy = is_copied ? Packed::of(values...) : Packed();
  for (std::size_t turn = 0; turn < team.size; ++turn) {
    around([&] {
      const Pe pe = team.staggered(turn);
      if (!is_copied) return send(team, pe, handler, values...);
      send_payload(team, pe, handler, [&](Writer& out) { copy.write_values(out); });
    });
  }
}

}  // namespace lamellar::detail
