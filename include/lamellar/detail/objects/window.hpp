#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <lamellar/detail/executor/borrowing.hpp>
#include <lamellar/detail/messaging/team_state.hpp>
#include <lamellar/detail/objects/object.hpp>
#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/detail/support/word_op.hpp>
#include <lamellar/future.hpp>

// One-sided access to an object's memory, in bytes. The callers check the bounds.
namespace lamellar::detail {

/// An object whose parts have memory that other PEs can reach.
class WindowPart : public Object {
 public:
  /// Whether any of the bytes are in this PE's memory of it.
  [[nodiscard]] bool overlaps(std::span<const std::byte> bytes) const noexcept {
    return detail::overlap(bytes, {data, size});
  }

  std::byte* data = nullptr;  ///< Null in a proxy.
  std::size_t size = 0;       ///< In bytes.
  bool has_network_atomics = false;
};

[[noreturn]] LAMELLAR_EXPORT void throw_outside(std::size_t first, std::size_t count,
                                                std::size_t size);

/// Throws Error unless `count` elements from `first` are among `size`.
inline void check_within(std::size_t first, std::size_t count, std::size_t size) {
  if (first > size || count > size - first) [[unlikely]] {
    throw_outside(first, count, size);
  }
}

/// Somewhere in the part on a world PE.
struct Place {
  WindowPart& part;
  Pe pe;
  std::size_t offset;
};

/// Has read the bytes when it returns.
LAMELLAR_EXPORT Future<void> put_bytes(Place to, std::span<const std::byte> bytes);

/// The same at that offset in every member's part.
LAMELLAR_EXPORT Future<void> put_bytes_to_all(WindowPart& part, std::size_t offset,
                                              std::span<const std::byte> bytes);

/// Reads the bytes until the future is ready.
LAMELLAR_EXPORT Future<void> put_borrowed(Place to, std::span<const std::byte> bytes);

/// Writes the bytes until the future is ready.
LAMELLAR_EXPORT Future<void> get_bytes(Place from, std::span<std::byte> bytes);

/// Gives the word's previous value.
LAMELLAR_EXPORT Future<std::uint64_t> apply_to_word(Place word, WordOp op);

/// Adds 1 to a word once a put is complete, and wakes those who wait on the word's part.
LAMELLAR_EXPORT Future<void> signal_after(Future<void> put, Place word, std::uint8_t width);

/// Waits until `reached`, which reads this PE's part.
LAMELLAR_EXPORT void wait_for_signal(WindowPart& part, FunctionRef<bool()> reached);

}  // namespace lamellar::detail
