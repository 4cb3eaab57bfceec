#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include <lamellar/detail/support/export.hpp>

namespace lamellar::detail {

template <class T, class Byte>
std::span<T> elements_in(std::span<Byte> bytes) noexcept {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

/// Asks for huge pages under large memory that has not been touched yet. They take a 512th of the
/// faults, and of the TLB.
LAMELLAR_EXPORT void prefer_huge_pages(const void* memory, std::size_t size) noexcept;

/// Gives the system the memory that `free` has kept.
LAMELLAR_EXPORT void trim_free_memory() noexcept;

/// Zeroed private memory. A large block comes straight from the system, and goes back to it.
class LAMELLAR_EXPORT Pages {
 public:
  Pages() = default;
  /// Throws OutOfMemory. It is aligned for any type of that size, up to a page.
  Pages(std::size_t count, std::size_t element_size);
  Pages(Pages&& other) noexcept
      : bytes_(std::exchange(other.bytes_, {})), discarded_(other.discarded_) {}
  Pages& operator=(Pages other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(discarded_, other.discarded_);
    return *this;
  }
  ~Pages();

  template <class T = std::byte>
  [[nodiscard]] std::span<T> as() const noexcept {
    return elements_in<T>(bytes_);
  }

  /// Keeps the bytes, which may move, and adds zeros up to that size. Throws OutOfMemory.
  void grow(std::size_t size);

  /// Says that so many bytes from the start will not be used again.
  void discard(std::size_t size) noexcept;

 private:
  std::span<std::byte> bytes_;
  std::size_t discarded_ = 0;
};

}  // namespace lamellar::detail
