#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <span>

#include "lib/support/posix.hpp"

namespace lamellar::detail {

/// What each PE of a host has allocated from its heap, in memory that they share. Pages cost
/// nothing until they are touched, so no limit of the kernel's knows what has been promised.
class HostUsage {
 public:
  /// The memory, for that many PEs.
  static UniqueFd create(std::size_t pes);

  /// For the PE at `index`.
  HostUsage(const UniqueFd& file, std::size_t pes, std::size_t index);
  /// For a PE that is alone.
  HostUsage() : HostUsage(create(1), 1, 0) {}

  void set_heap(int fd);
  /// PEs that ask at the same moment each set their bytes first, so the later sees the earlier's.
  void set_used(std::uint64_t bytes) noexcept { entries()[index_].used = bytes; }

  /// What would be left of the host's memory, and under each limit of this process's cgroups, if
  /// the PEs touched all that they have allocated: the least of these, which may be negative.
  [[nodiscard]] std::int64_t room_left() const;

 private:
  struct alignas(64) Entry {
    std::atomic<std::uint64_t> used;
    // Written before `used` first is.
    pid_t process;
    int heap_fd;
    ino_t heap_inode;
  };

  [[nodiscard]] std::span<Entry> entries() const noexcept {
    return {reinterpret_cast<Entry*>(mapping_.data()), mapping_.size() / sizeof(Entry)};
  }
  [[nodiscard]] std::int64_t untouched(const Entry& entry) const;

  Mapping mapping_;
  std::size_t index_;
};

}  // namespace lamellar::detail
