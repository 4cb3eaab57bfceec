#include "backends/shmem/process_memory.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "lib/support/log.hpp"

namespace lamellar::detail {

// Each member tries the next, so each is tested both as the copier and as the owner.
ProcessMemory::ProcessMemory(HostStar& star, std::function<Probe&(Pe)> probe_of)
    : probe_of_(std::move(probe_of)) {
  const std::span<const Pe> members = star.members();
  Probe& own = probe_of_(star.my_pe());
  own = {getpid(), reinterpret_cast<std::uintptr_t>(&mark_), mark_, false};
  star.barrier();
  const auto next = std::ranges::upper_bound(members, star.my_pe());
  own.was_refused = !reaches(next != members.end() ? *next : members.front());
  star.barrier();
  is_open_ = std::ranges::none_of(members, [this](Pe pe) { return probe_of_(pe).was_refused; });
  if (!is_open_ && star.is_hub()) {
    log(LogLevel::info,
        "this host refuses process_vm_readv, so large collectives pass through buffers");
  }
}

bool ProcessMemory::reaches(Pe pe) const {
  const Probe& other = probe_of_(pe);
  decltype(mark_) seen{};
  const PrivateBytes mark{pe, other.address, std::as_writable_bytes(std::span(seen))};
  return copy_some(Transfer::Direction::get, mark) > 0 && seen == other.mark &&
         copy_some(Transfer::Direction::put, mark) > 0;
}

void ProcessMemory::copy(Transfer::Direction direction, const PrivateBytes& all) const {
  PrivateBytes bytes = all;
  while (!bytes.local.empty()) {
    const ssize_t copied =
        checked(copy_some(direction, bytes), "copy from or to another PE's memory");
    bytes.remote += static_cast<std::size_t>(copied);
    bytes.local = bytes.local.subspan(static_cast<std::size_t>(copied));
  }
}

ssize_t ProcessMemory::copy_some(Transfer::Direction direction, const PrivateBytes& bytes) const {
  const iovec local{bytes.local.data(), bytes.local.size()};
  // NOLINTNEXTLINE(*-no-int-to-ptr)
  const iovec remote{reinterpret_cast<void*>(bytes.remote), bytes.local.size()};
  const auto call = direction == Transfer::Direction::get ? process_vm_readv : process_vm_writev;
  return call(probe_of_(bytes.pe).pid, &local, 1, &remote, 1, 0);
}

}  // namespace lamellar::detail
