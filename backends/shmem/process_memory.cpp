#include "backends/shmem/process_memory.hpp"

#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

/// A process and those above it, without init, which would stand for every process of the user.
std::vector<pid_t> ancestors_of(pid_t process) {
  std::vector<pid_t> ancestors;
  while (process > 1) {
    ancestors.push_back(process);
    std::ifstream status("/proc/" + std::to_string(std::exchange(process, 0)) + "/status");
    std::string line;
    while (std::getline(status, line) && !line.starts_with("PPid:")) {
    }
    if (status) process = std::stoi(line.substr(line.find(':') + 1));
  }
  return ancestors;
}

}  // namespace

ProcessMemory::ProcessMemory(HostStar& star, std::function<Probe&(Pe)> probe_of)
    : probe_of_(std::move(probe_of)) {
  probe_of_(star.my_pe()) = {getpid(), reinterpret_cast<std::uintptr_t>(&mark_), mark_, false};
  is_open_ = all_reach_the_next(star);
  if (!is_open_) {
    admit_job_as_tracers(star);
    is_open_ = all_reach_the_next(star);
  }
  if (!is_open_ && star.is_hub()) {
    log(LogLevel::info,
        "this host refuses process_vm_readv, so large collectives pass through buffers");
  }
}

// Each member is so tested both as the copier and as the owner.
bool ProcessMemory::all_reach_the_next(HostStar& star) {
  const std::span<const Pe> members = star.members();
  star.barrier();
  const auto next = std::ranges::upper_bound(members, star.my_pe());
  probe_of_(star.my_pe()).was_refused = !reaches(next != members.end() ? *next : members.front());
  star.barrier();
  return std::ranges::none_of(members, [this](Pe pe) { return probe_of_(pe).was_refused; });
}

// Yama lets a process name one other, which with all below it may trace the first. That is the
// nearest one above all members, and so as a rule their launcher.
void ProcessMemory::admit_job_as_tracers(HostStar& star) const {
  const std::string launcher = star.ask_hub({}, [&](std::span<std::string> answers) {
    std::vector<pid_t> common = ancestors_of(getpid());
    for (const Pe pe : star.members()) {
      const std::vector<pid_t> above = ancestors_of(probe_of_(pe).pid);
      common.erase(common.begin(), std::ranges::find_first_of(common, above));
    }
    if (!common.empty()) std::ranges::fill(answers, std::to_string(common.front()));
  });
  if (!launcher.empty()) prctl(PR_SET_PTRACER, std::stoul(launcher), 0, 0, 0);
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
