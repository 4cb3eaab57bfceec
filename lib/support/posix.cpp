#include "lib/support/posix.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include <fmt/format.h>

#include <lamellar/error.hpp>

namespace lamellar::detail {

void throw_system_error(std::string_view action) {
  const int code = errno;
  throw Error(fmt::format("cannot {}: {}{}", action, std::generic_category().message(code),
                          code == EMFILE ? "; raise `ulimit -n`" : ""));
}

UniqueFd::~UniqueFd() {
  if (fd_ >= 0) close(fd_);
}

UniqueFd duplicate(int fd) {
  return UniqueFd(checked(fcntl(fd, F_DUPFD_CLOEXEC, 0), "copy a descriptor"));
}

void fill_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0)
      checked(open("/dev/null", O_RDWR), "open /dev/null for a closed standard stream");
  }
}

bool raise_descriptor_limit() noexcept {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max) return false;
  limit.rlim_cur = limit.rlim_max;
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

namespace {

/// A free address at which that part of a file could have huge pages; null if any will do.
void* address_for_huge_pages(std::uint64_t offset, std::size_t size) {
  if (size < huge_page_size) return nullptr;
  void* const room = mmap(nullptr, size + huge_page_size, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return nullptr;
  munmap(room, size + huge_page_size);
  return static_cast<std::byte*>(room) +
         (offset - reinterpret_cast<std::uintptr_t>(room)) % huge_page_size;
}

}  // namespace

Mapping::Mapping(int fd, std::uint64_t offset, std::size_t size) {
  void* address = mmap(address_for_huge_pages(offset, size), size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_NORESERVE, fd, static_cast<off_t>(offset));
  if (address == MAP_FAILED) {
    throw OutOfMemory(fmt::format(
        "cannot map {} bytes of shared memory ({}); lower LAMELLAR_HEAP_SIZE or raise `ulimit -v`",
        size, std::generic_category().message(errno)));
  }
  // A core dump would touch, and so allocate, every page.
  madvise(address, size, MADV_DONTDUMP);
  bytes_ = {static_cast<std::byte*>(address), size};
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

UniqueFd make_memory_file(const char* label) {
  return UniqueFd(checked(memfd_create(label, MFD_CLOEXEC), "create shared memory"));
}

void grow_memory_file(int fd, std::uint64_t size) {
  rlimit limit{};
  checked(getrlimit(RLIMIT_FSIZE, &limit), "read the file size limit");
  if (size > limit.rlim_cur) {
    throw OutOfMemory(
        fmt::format("{} bytes of shared memory exceed the file size limit of {} bytes; lower "
                    "LAMELLAR_HEAP_SIZE or raise `ulimit -f`",
                    size, limit.rlim_cur));
  }
  checked(ftruncate(fd, static_cast<off_t>(size)), "size shared memory");
}

std::size_t page_size() {
  static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

timespec time_left(Deadline deadline) {
  const std::chrono::nanoseconds left = std::max(deadline - Clock::now(), Clock::duration::zero());
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(left);
  return {.tv_sec = seconds.count(), .tv_nsec = (left - seconds).count()};
}

bool poll_until(std::span<pollfd> fds, Deadline deadline) {
  for (;;) {
    const timespec left = time_left(deadline);
    const int ready = ppoll(fds.data(), fds.size(), deadline == never ? nullptr : &left, nullptr);
    if (ready >= 0) return ready > 0;
    if (errno != EINTR) throw_system_error("wait for a descriptor");
  }
}

std::uint64_t random_bits() {
  std::uint64_t bits = 0;
  checked(getrandom(&bits, sizeof bits, 0), "get random bytes");
  return bits;
}

std::string random_token() { return fmt::format("{:016x}{:016x}", random_bits(), random_bits()); }

}  // namespace lamellar::detail
