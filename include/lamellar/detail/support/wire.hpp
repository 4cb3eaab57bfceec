#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/detail/support/pinnable.hpp>

namespace lamellar::detail {

struct TeamState;

/// A buffer was last in the cache of another PE, and its lines are asked for this far ahead.
inline constexpr std::size_t prefetch_distance = 1024;

// To GCC a function that only prefetches has no effect, and it drops the calls that it has not yet
// inlined. The `asm` in each of these is an effect.

inline void prefetch_to_read(const void* address) noexcept {
  __builtin_prefetch(address);
  asm volatile("" : :);
}

inline void prefetch_to_write(const std::byte* address) noexcept {
#ifdef __x86_64__
  // The built-in gives only a read unless the whole program is compiled for newer CPUs.
  asm("prefetchw %0" : : "m"(*address));
#else
  __builtin_prefetch(address, 1);
  asm volatile("" : :);
#endif
}

/// Takes the bytes of a message. A message is written twice: first to a writer that only measures
/// it and lists its handles, then straight into the memory that it will travel in.
class Writer {
 public:
  explicit Writer(std::vector<Pinnable*>& pins) noexcept : pins_(&pins) {}
  explicit Writer(std::span<std::byte> room) noexcept : room_(room) {}

  /// The next `size` bytes, to be filled in; null while measuring.
  std::byte* claim(std::size_t size) {
    const std::size_t offset = size_;
    size_ += size;
    if (pins_ != nullptr) return nullptr;
    if (size_ > room_.size()) throw_unsteady();
    return room_.data() + offset;
  }

  void write(const void* data, std::size_t size) {
    std::byte* room = claim(size);
    if (room != nullptr && size != 0) std::memcpy(room, data, size);
  }

  void pin(Pinnable& object) {
    if (pins_ != nullptr && (pins_->empty() || pins_->back() != &object)) pins_->push_back(&object);
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  [[noreturn]] LAMELLAR_EXPORT static void throw_unsteady();

 private:
  std::span<std::byte> room_;
  std::vector<Pinnable*>* pins_ = nullptr;
  std::size_t size_ = 0;
};

/// A message that has yet to be written.
using Payload = FunctionRef<void(Writer&)>;

/// Gives out the bytes of messages that have arrived.
struct Reader {
  Reader() = default;
  explicit Reader(std::span<const std::byte> bytes) noexcept
      : at(bytes.data()), end(at + bytes.size()) {}

  const std::byte* at = nullptr;
  const std::byte* end = nullptr;
  std::span<const Pin> pins;  ///< Sorted by id.
  TeamState* team = nullptr;  ///< What the messages were sent on.

  const std::byte* take(std::size_t size) {
    if (size > static_cast<std::size_t>(end - at)) [[unlikely]] {
      throw_overrun();
    }
    const std::byte* taken = at;
    at += size;
    return taken;
  }

  void read(void* data, std::size_t size) {
    if (size != 0) std::memcpy(data, take(size), size);
  }

  /// Null for the id of an empty handle.
  [[nodiscard]] Pinnable* pinned(ObjectId id) const {
    return !pins.empty() && pins.front().id == id ? pins.front().object : search_pins(id);
  }

  [[nodiscard]] LAMELLAR_EXPORT Pinnable* search_pins(ObjectId id) const;
  [[noreturn]] LAMELLAR_EXPORT static void throw_overrun();
};

}  // namespace lamellar::detail
