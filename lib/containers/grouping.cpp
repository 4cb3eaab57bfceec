#include "lib/containers/grouping.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <type_traits>
#include <vector>

#include <lamellar/detail/containers/grouping.hpp>
#include <lamellar/detail/support/codec.hpp>
#include <lamellar/detail/support/striped_lock.hpp>

#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {
namespace {

bool are_worth_grouping(std::size_t count, std::size_t num_locks) { return count >= 2 * num_locks; }

/// The calling thread's, until it next asks.
std::uint32_t* scratch(std::size_t bytes) {
  static thread_local std::vector<std::uint32_t> words;
  words.resize(std::max(words.size(), bytes / sizeof(std::uint32_t) + 1));
  return words.data();
}

/// A batch is its receiver's until it is released, even where that reads it in the sender's heap.
void overwrite(const std::byte* messages, const void* sorted, std::size_t size) {
  std::memcpy(const_cast<std::byte*>(messages), sorted, size);
}

}  // namespace

// One worker has only the progress thread to share with, and keeps its one lock for a whole run.
std::size_t count_locks(const TeamState& team) {
  const std::size_t workers = team.attribute<Messenger>().executor().options().workers;
  return workers == 1 ? 1 : std::min(std::bit_ceil(4 * workers), most_stripes);
}

void place_by_lock(std::span<const std::uint8_t> locks, std::size_t num_locks,
                   std::span<std::uint32_t> places) {
  std::array<std::uint32_t, most_stripes> next{};
  for (const std::uint8_t lock : locks) ++next[lock];
  std::exclusive_scan(next.begin(), next.begin() + num_locks, next.begin(), std::uint32_t{0});
  for (std::size_t i = 0; i < locks.size(); ++i) places[i] = next[locks[i]]++;
}

void group_by_lock(FixedMessages messages, std::size_t num_locks,
                   FunctionRef<void(std::span<std::uint8_t>)> find_locks) {
  if (messages.size > largest_grouped) return;
  const auto id = load_bytes<ObjectId>(messages.data);
  std::size_t count = 1;
  while (count < messages.count &&
         load_bytes<ObjectId>(messages.data + count * messages.size) == id)
    ++count;
  if (!are_worth_grouping(count, num_locks)) return;

  std::uint32_t* const places = scratch(count * (sizeof(std::uint32_t) + messages.size + 1));
  auto* const sorted = reinterpret_cast<std::uint8_t*>(places + count);
  const std::span locks(sorted + count * messages.size, count);
  find_locks(locks);
  // All places are found before any is written, or each look at a lock's count would wait to learn
  // where the write before it goes.
  place_by_lock(locks, num_locks, {places, count});
  const auto sort = [=, from = messages.data](auto size) {
    for (std::size_t i = 0; i < count; ++i)
      std::memcpy(sorted + places[i] * std::size_t{size}, from + i * size, size);
  };
  // A copy of a size that the compiler knows is a move or two.
  if (messages.size == 16) {
    sort(std::integral_constant<std::size_t, 16>());
  } else if (messages.size == 24) {
    sort(std::integral_constant<std::size_t, 24>());
  } else {
    sort(messages.size);
  }
  overwrite(messages.data, sorted, count * messages.size);
}

void group_by_lock(VariedMessages messages, std::size_t num_locks,
                   FunctionRef<std::size_t(std::span<MessageAndLock>)> describe) {
  if (!are_worth_grouping(messages.count, num_locks)) return;
  static thread_local std::vector<MessageAndLock> room;
  room.resize(std::max(room.size(), messages.count));
  const std::span found(room.data(), describe({room.data(), messages.count}));
  if (!are_worth_grouping(found.size(), num_locks)) return;

  std::array<std::size_t, most_stripes + 1> next{};
  for (const MessageAndLock message : found) next[message.lock + 1] += message.size;
  std::partial_sum(next.begin(), next.begin() + num_locks + 1, next.begin());
  const std::size_t size = next[num_locks];
  auto* const sorted = reinterpret_cast<std::byte*>(scratch(size));
  const std::byte* from = messages.data;
  for (const MessageAndLock message : found) {
    std::memcpy(sorted + next[message.lock], from, message.size);
    next[message.lock] += message.size;
    from += message.size;
  }
  overwrite(messages.data, sorted, size);
}

}  // namespace lamellar::detail
