#pragma once

#include <cstddef>
#include <span>

#include <lamellar/detail/group.hpp>
#include <lamellar/detail/layout.hpp>
#include <lamellar/detail/object.hpp>
#include <lamellar/detail/spin_lock.hpp>

namespace lamellar::detail {

/// One PE's part of an array of any kind and element type.
class ArrayPart : public Object {
 public:
  template <class T>
  [[nodiscard]] std::span<T> elements() const noexcept {
    return {reinterpret_cast<T*>(data), local_size};
  }

  const Layout layout;
  const std::size_t local_size;
  std::byte* data = nullptr;
  std::size_t offset_size = 0;  ///< The bytes of a local offset in a message.

  /// Makes operations atomic for any element type. It is taken once for each bucket of a batch,
  /// by the owner alone, and never held across the user's code.
  alignas(64) SpinLock lock;

 protected:
  ArrayPart(const Layout& layout, Pe rank) : layout(layout), local_size(layout.local_size(rank)) {}
};

/// Collective. Zeroed storage from the heap; throws OutOfMemory on all if any member lacks it.
LAMELLAR_EXPORT Handle create_array(Group& group, std::size_t size, std::size_t element_size,
                                    Distribution distribution);

[[noreturn]] LAMELLAR_EXPORT void throw_bad_index(long double index, std::size_t size);
[[noreturn]] LAMELLAR_EXPORT void throw_bad_offset(std::size_t offset, std::size_t local_size);
[[noreturn]] LAMELLAR_EXPORT void throw_unequal_lengths(std::size_t indices, std::size_t values);

}  // namespace lamellar::detail
