// Looks at the keys of messages to a container before their turn, to group them by lock and to
// prefetch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <lamellar/detail/containers/grouping.hpp>
#include <lamellar/detail/link/pending_op.hpp>
#include <lamellar/detail/messaging/outbox.hpp>
#include <lamellar/detail/support/sized.hpp>

namespace lamellar::detail {

/// For the messages that come next in a delivery, each of which holds a container's id, a key and
/// `Rest`. It groups those for the cursor's container when it is made. Before each message is read,
/// `prefetch` asks for a later one's value.
///
/// This one is for messages that cannot be stepped over, and does nothing.
template <class Cursor, class... Rest>
struct Lookahead {
  Lookahead(const Delivery& /*delivery*/, const Cursor& /*cursor*/) noexcept {}
  static void prefetch(const Cursor& /*cursor*/, const Reader& /*in*/) noexcept {}
};

template <class Key, class... Rest>
concept FixedVisit = Flat<Key> && (Fixed<Rest> && ...);

/// A larger key would take too much of a task's stack.
template <class Key, class... Rest>
concept VariedVisit =
    !FixedVisit<Key, Rest...> && PlainData<Key> && sizeof(Key) <= 256 && (Sized<Rest> && ...);

template <class Cursor, class... Rest>
  requires FixedVisit<typename Cursor::Key, Rest...>
class Lookahead<Cursor, Rest...> {
 public:
  [[gnu::always_inline]] Lookahead(const Delivery& delivery, const Cursor& cursor)
      : is_large_(cursor.is_large()) {
    if (cursor.num_locks() > 1) group(delivery, cursor);
  }

  /// A later message may be for another container, which costs only the prefetch.
  [[gnu::always_inline]] void prefetch(const Cursor& cursor, const Reader& in) const {
    constexpr std::size_t ahead = Cursor::visits_ahead * size;
    if (is_large_ && static_cast<std::size_t>(in.end - in.at) > ahead)
      cursor.prefetch(load_bytes<Key>(in.at + ahead + sizeof(ObjectId)));
  }

 private:
  using Key = typename Cursor::Key;
  static constexpr std::size_t size = fixed_message_size<Handle, Key, Rest...>;

  [[gnu::noinline]] static void group(const Delivery& delivery, Cursor cursor) {
    const auto find_locks = [cursor, keys = delivery.in.at +
                                            sizeof(ObjectId)](std::span<std::uint8_t> locks) {
      for (std::size_t i = 0; i < locks.size(); ++i)
        locks[i] = static_cast<std::uint8_t>(cursor.lock_of(load_bytes<Key>(keys + i * size)));
    };
    group_by_lock({delivery.in.at, delivery.left(), size}, cursor.num_locks(), find_locks);
  }

  const bool is_large_;
};

/// For requests that begin with a token, and go on as such messages do. It groups nothing.
template <class Cursor, Fixed... Rest>
void prefetch_later_request(const Reader& in) {
  using Key = typename Cursor::Key;
  constexpr std::size_t ahead =
      Cursor::visits_ahead * fixed_message_size<OpToken, Handle, Key, Rest...>;
  if (static_cast<std::size_t>(in.end - in.at) <= ahead) return;
  const std::byte* const id = in.at + ahead + sizeof(OpToken);
  const Cursor cursor(*in.pinned(load_bytes<ObjectId>(id)));
  if (cursor.is_large()) cursor.prefetch(load_bytes<Key>(id + sizeof(ObjectId)));
}

/// Gives the keys of the messages in a row that are for one container.
template <PlainData Key, Sized... Rest>
class KeyReader {
 public:
  /// It has none if the messages are so long that reading them twice would cost more than it saves.
  explicit KeyReader(const Delivery& delivery) noexcept
      : in_(delivery.in),
        id_(load_bytes<ObjectId>(in_.at)),
        left_(static_cast<std::size_t>(in_.end - in_.at) <= delivery.left() * largest_grouped
                  ? delivery.left()
                  : 0) {}

  [[nodiscard]] bool more() const noexcept {
    return left_ != 0 && load_bytes<ObjectId>(in_.at) == id_;
  }
  void stop() noexcept { left_ = 0; }
  [[nodiscard]] const std::byte* at() const noexcept { return in_.at; }

  /// The key is valid until the next call.
  [[gnu::always_inline]] const Key& next() {
    --left_;
    in_.at += sizeof id_;
    if constexpr (FlatSequence<Key>) {
      decode_into(in_, key_ ? *key_ : key_.emplace());  // which keeps its memory
    } else {
      key_.emplace(decode<Key>(in_));
    }
    (skip<Rest>(in_), ...);
    return *key_;
  }

 private:
  Reader in_;
  const ObjectId id_;
  std::uint64_t left_;
  std::optional<Key> key_;
};

template <class Cursor, class... Rest>
  requires VariedVisit<typename Cursor::Key, Rest...>
class Lookahead<Cursor, Rest...> {
 public:
  Lookahead(const Delivery& delivery, const Cursor& cursor) : keys_(delivery) {
    if (cursor.num_locks() > 1) group(delivery, cursor);
    if (!cursor.is_large() || delivery.left() == 1) keys_.stop();
    for (std::size_t i = 0; i < Cursor::visits_ahead && keys_.more(); ++i)
      cursor.prefetch(keys_.next());
  }

  [[gnu::always_inline]] void prefetch(const Cursor& cursor, const Reader& /*in*/) {
    if (keys_.more()) cursor.prefetch(keys_.next());
  }

 private:
  using Keys = KeyReader<typename Cursor::Key, Rest...>;

  [[gnu::noinline]] static void group(const Delivery& delivery, const Cursor& cursor) {
    const auto describe = [&](std::span<MessageAndLock> messages) {
      std::size_t count = 0;
      for (Keys keys(delivery); keys.more(); ++count) {
        const std::byte* const first = keys.at();
        messages[count].lock = static_cast<std::uint8_t>(cursor.lock_of(keys.next()));
        messages[count].size = static_cast<std::uint32_t>(keys.at() - first);
      }
      return count;
    };
    group_by_lock(VariedMessages{delivery.in.at, delivery.left()}, cursor.num_locks(), describe);
  }

  Keys keys_;
};

}  // namespace lamellar::detail
