#include "backends/shmem/process_memory.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "lib/support/log.hpp"

namespace lamellar::detail {

ProcessMemory::ProcessMemory() {
  std::random_device random;
  own_ = {static_cast<std::uint64_t>(getpid()),
          reinterpret_cast<std::uintptr_t>(&own_.mark),
          {random(), random(), random(), random()}};
}

std::string_view ProcessMemory::probe() const noexcept {
  return {reinterpret_cast<const char*>(&own_), sizeof own_};
}

void ProcessMemory::try_to_open(HostStar& star, std::span<const Packet> probes) {
  pids_.resize(star.members().back() + 1);
  bool reaches_all = true;
  for (std::size_t index = 0; index < probes.size() && reaches_all; ++index) {
    Probe other{};
    std::memcpy(&other, probes[index].bytes.data(), sizeof other);
    const Pe pe = star.members()[index];
    pids_[pe] = static_cast<pid_t>(other.pid);
    decltype(other.mark) seen{};
    const PrivateBytes mark{pe, other.address, std::as_writable_bytes(std::span(seen))};
    reaches_all = copy_some(Transfer::Direction::get, mark) > 0 && seen == other.mark &&
                  copy_some(Transfer::Direction::put, mark) > 0;
  }
  is_open_ = std::ranges::none_of(star.all_gather(reaches_all ? "" : "refused", {}),
                                  [](const Packet& agreement) { return !agreement.bytes.empty(); });
  if (!is_open_ && star.is_hub()) {
    log(LogLevel::info,
        "this host refuses process_vm_readv, so large collectives pass through buffers");
  }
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
  return call(pids_[bytes.pe], &local, 1, &remote, 1, 0);
}

}  // namespace lamellar::detail
