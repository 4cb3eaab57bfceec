#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <type_traits>
#include <vector>

#include <lamellar/detail/containers/grouping.hpp>
#include <lamellar/detail/support/codec.hpp>
#include <lamellar/detail/support/striped_lock.hpp>

namespace lamellar::detail {

void group_by_lock(FixedMessages messages, std::size_t num_locks,
                   FunctionRef<void(std::span<std::uint8_t>)> find_locks) {
  // Copying a larger message would cost more than its lock.
  constexpr std::size_t largest = 256;
  if (messages.size > largest) return;
  const auto id = load_bytes<ObjectId>(messages.data);
  std::size_t count = 1;
  while (count < messages.count &&
         load_bytes<ObjectId>(messages.data + count * messages.size) == id)
    ++count;
  if (count < 2 * num_locks) return;

  static thread_local std::vector<std::uint32_t> scratch;
  const std::size_t words = count + count * (messages.size + 1) / sizeof(std::uint32_t) + 1;
  if (scratch.size() < words) scratch.resize(words);
  std::uint32_t* const places = scratch.data();
  auto* const sorted = reinterpret_cast<std::uint8_t*>(places + count);
  const std::span locks(sorted + count * messages.size, count);
  find_locks(locks);
  std::array<std::uint32_t, most_stripes> next{};
  for (const std::uint8_t lock : locks) ++next[lock];
  std::exclusive_scan(next.begin(), next.begin() + num_locks, next.begin(), std::uint32_t{0});

  // All places are found before any is written, or each look at `next` would wait to learn where
  // the write before it goes.
  for (std::size_t i = 0; i < count; ++i) places[i] = next[locks[i]]++;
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
  // A batch is its receiver's until it is released, even where that reads it in the sender's heap.
  std::memcpy(const_cast<std::byte*>(messages.data), sorted, count * messages.size);
}

}  // namespace lamellar::detail
