#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <lamellar/detail/codec.hpp>
#include <lamellar/detail/critical.hpp>
#include <lamellar/detail/delivery.hpp>
#include <lamellar/detail/group.hpp>
#include <lamellar/detail/packed.hpp>

namespace lamellar::detail {

/// A number of messages and of bytes in one word, so that one store publishes both.
struct Extent {
  static constexpr unsigned byte_bits = 40;

  static constexpr Extent of(std::uint64_t messages, std::uint64_t bytes) noexcept {
    return {messages << byte_bits | bytes};
  }
  [[nodiscard]] constexpr std::uint64_t messages() const noexcept { return word >> byte_bits; }
  [[nodiscard]] constexpr std::uint64_t bytes() const noexcept {
    return word & ((std::uint64_t{1} << byte_bits) - 1);
  }
  constexpr Extent operator+(Extent other) const noexcept { return {word + other.word}; }
  constexpr Extent operator-(Extent other) const noexcept { return {word - other.word}; }

  std::uint64_t word = 0;
};

/// The open end of one thread's buffer for one PE. Only that thread writes it; others may ship
/// the bytes that `written` has published, which never change.
struct alignas(64) Outbox {
  const Handler* handler = nullptr;  ///< Of the open run; null when there is none.
  const Group* group = nullptr;
  std::byte* data = nullptr;
  std::atomic<Extent> written{};
  std::uint64_t limit = 0;
  std::array<const Pinnable*, 2> pinned{};  ///< Some of what the buffer has pinned.

  [[nodiscard]] bool has_pinned(const auto& value) const noexcept {
    if constexpr (IsHandle<std::remove_cvref_t<decltype(value)>>) {
      const Pinnable* object = object_of(value);
      return object == pinned[0] || object == pinned[1];
    } else {
      return true;
    }
  }
};

/// Sends any message from any thread, and may wait for credit. `pe` is a world PE.
LAMELLAR_EXPORT void send_payload(Group& group, Pe pe, const Handler& handler, Payload payload);

/// Throws Error, as sending would, if a message holds a handle that one of the world PEs cannot
/// get.
LAMELLAR_EXPORT void check_receivers(const Group& group, std::span<const Pe> pes, Payload payload);

/// Every message takes a byte, so that a buffer's size bounds their number.
constexpr std::size_t message_size(std::size_t payload) noexcept {
  return std::max<std::size_t>(payload, 1);
}

template <Fixed T>
void write_fixed(std::byte*& at, const T& value) noexcept {
  if constexpr (IsHandle<T>) {
    write_fixed(at, id_of(value));
    if constexpr (ViewingHandle<T>) write_fixed(at, view_of(value));
  } else {
    std::memcpy(at, std::addressof(value), fixed_size<T>);
    at += fixed_size<T>;
  }
}

/// The hot path: a message of fixed size that continues the open run is a copy and a store.
template <class... Values>
[[gnu::always_inline]] inline void send(Group& group, Pe pe, const Handler& handler,
                                        const Values&... values) {
  if constexpr ((Fixed<Values> && ...)) {
    constexpr std::size_t size = message_size((fixed_size<Values> + ... + 0));
    if (Outbox* const boxes = current_outboxes) [[likely]] {
      Outbox& box = boxes[pe];
      const Extent written = box.written.load(std::memory_order_relaxed);
      if (box.handler == &handler && box.group == &group && written.bytes() + size <= box.limit &&
          (box.has_pinned(values) && ...)) [[likely]] {
        [[maybe_unused]] std::byte* at = box.data + written.bytes();
        prefetch_to_write(at + prefetch_distance);
        (write_fixed(at, values), ...);
        box.written.store(written + Extent::of(1, size), std::memory_order_release);
        return;
      }
    }
  }
  send_payload(group, pe, handler,
               [&]([[maybe_unused]] Writer& out) { (encode(out, values), ...); });
}

/// Whether the program's handlers may change the caller's arguments, with no lock, whenever the
/// call waits. An operation that reads them after a wait must then copy them first.
LAMELLAR_EXPORT bool handlers_share_callers_data(const Group& group) noexcept;

/// Sends a message to every member, or throws Error and sends none. It calls `around(send_one)`
/// for each.
template <class Around, class... Values>
void send_to_all(Group& group, const Handler& handler, Around around, const Values&... values) {
  if constexpr (!(Flat<Values> && ...)) {
    check_receivers(group, group.world_pes, [&](Writer& out) { (encode(out, values), ...); });
  }
  const bool is_copied = group.size > 1 && handlers_share_callers_data(group);
  const Packed copy = is_copied ? Packed::of(values...) : Packed();
  for (std::size_t turn = 0; turn < group.size; ++turn) {
    around([&] {
      const Pe pe = group.staggered(turn);
      if (!is_copied) return send(group, pe, handler, values...);
      send_payload(group, pe, handler, [&](Writer& out) { copy.write_values(out); });
    });
  }
}

}  // namespace lamellar::detail
