#pragma once

#include <poll.h>

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <lamellar/detail/support/deadline.hpp>

namespace lamellar::detail {

/// Throws Error with `action` and the system's reason for errno.
[[noreturn]] void throw_system_error(std::string_view action);

/// Gives back the result of a call that fails with a negative one, or throws.
template <class Result>
Result checked(Result result, std::string_view action) {
  if (result < 0) throw_system_error(action);
  return result;
}

/// Owns a file descriptor.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) noexcept : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd();

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

UniqueFd duplicate(int fd);

/// Opens /dev/null as each of the descriptors 0 to 2 that is closed. Otherwise the next file to be
/// opened would take its number, and get all that the program prints.
void fill_standard_descriptors();

/// Raises the soft limit on open files to the hard one. False if it was there already.
bool raise_descriptor_limit() noexcept;

/// Owns a shared, writable mapping of part of a file. Its pages cost nothing until touched.
class Mapping {
 public:
  Mapping(int fd, std::uint64_t offset, std::size_t size);
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&&) = delete;
  ~Mapping();

  [[nodiscard]] std::byte* data() const noexcept { return bytes_.data(); }
  [[nodiscard]] std::size_t size() const noexcept { return bytes_.size(); }

 private:
  std::span<std::byte> bytes_;
};

/// An empty file in memory with no name in any file system, so it dies with its last user.
UniqueFd make_memory_file(const char* label);

/// Throws OutOfMemory where the kernel would answer with SIGXFSZ.
void grow_memory_file(int fd, std::uint64_t size);

std::size_t page_size();

/// Where the small ones have 4 KiB.
inline constexpr std::size_t huge_page_size = std::size_t{2} << 20;

constexpr std::size_t round_up(std::size_t value, std::size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// The time left until `deadline`, and none if it has passed.
timespec time_left(Deadline deadline);

/// Sleeps until one of `fds` has an event. False when the deadline came first.
bool poll_until(std::span<pollfd> fds, Deadline deadline);

std::uint64_t random_bits();

/// 128 random bits in hexadecimal.
std::string random_token();

}  // namespace lamellar::detail
