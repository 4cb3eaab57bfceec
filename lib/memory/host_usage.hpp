#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <span>

#include <lamellar/detail/memory/pages.hpp>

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
  /// `asked` are the bytes of a request that may yet be refused. PEs that ask at the same moment
  /// each set theirs first, so the later sees the earlier's.
  void set_used(std::uint64_t bytes, std::uint64_t asked = 0) noexcept {
    entries()[index_].claimed = bytes + asked;
    entries()[index_].granted = bytes;
  }

  /// Whose open requests count as allocated.
  enum class Requests : std::uint8_t { own, all };

  /// What would be left of the host's memory, and under each limit of this process's cgroups, if
  /// the PEs touched all that they have allocated: the least of these, which may be negative.
  [[nodiscard]] std::int64_t room_left(Requests requests) const;

 private:
  struct alignas(64) Entry {
    std::atomic<std::uint64_t> granted;
    std::atomic<std::uint64_t> claimed;  // with an open request
    // Written before those first are.
    pid_t process;
    int heap_fd;
    ino_t heap_inode;
  };

  [[nodiscard]] std::span<Entry> entries() const noexcept {
    return elements_in<Entry>(std::span(mapping_.data(), mapping_.size()));
  }
  [[nodiscard]] std::int64_t untouched(const Entry& entry, std::int64_t used) const;

  Mapping mapping_;
  std::size_t index_;
};

}  // namespace lamellar::detail
