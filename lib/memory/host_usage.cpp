#include "lib/memory/host_usage.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "lib/memory/resource_limits.hpp"

namespace lamellar::detail {

UniqueFd HostUsage::create(std::size_t pes) {
  UniqueFd file = make_memory_file("lamellar-usage");
  grow_memory_file(file.get(), pes * sizeof(Entry));
  return file;
}

HostUsage::HostUsage(const UniqueFd& file, std::size_t pes, std::size_t index)
    : mapping_(file.get(), 0, pes * sizeof(Entry)), index_(index) {}

void HostUsage::set_heap(int fd) {
  struct stat file{};
  checked(fstat(fd, &file), "measure the heap");
  Entry& own = entries()[index_];
  own.process = getpid();
  own.heap_fd = fd;
  own.heap_inode = file.st_ino;
}

// A heap that cannot be seen, as in another PID namespace, counts as touched.
std::int64_t HostUsage::untouched(const Entry& entry, std::int64_t used) const {
  if (used == 0) return 0;
  struct stat file{};
  const int result =
      &entry == &entries()[index_]
          ? fstat(entry.heap_fd, &file)
          : stat(fmt::format("/proc/{}/fd/{}", entry.process, entry.heap_fd).c_str(), &file);
  if (result != 0 || file.st_ino != entry.heap_inode) return 0;
  return std::max<std::int64_t>(used - file.st_blocks * 512, 0);
}

std::int64_t HostUsage::room_left(Requests requests) const {
  std::vector<std::int64_t> used;
  for (const Entry& entry : entries()) {
    const bool counts_request = requests == Requests::all || &entry == &entries()[index_];
    used.push_back(static_cast<std::int64_t>(counts_request ? entry.claimed : entry.granted));
  }
  const std::int64_t all_used = std::reduce(used.begin(), used.end());
  auto least = std::numeric_limits<std::int64_t>::max();
  for (const MemoryRoom& room : memory_room()) {
    const auto is_under_it = [&](const Entry& entry) {
      return room.cgroup.empty() || &entry == &entries()[index_] ||
             std::ranges::count(memory_room(std::to_string(entry.process)), room.cgroup,
                                &MemoryRoom::cgroup) != 0;
    };
    // Each further look costs system calls, and is taken only while there seems to be no room.
    std::int64_t left = static_cast<std::int64_t>(room.bytes) - all_used;
    std::vector<std::int64_t> counted = used;
    for (std::size_t i = 0; left < 0 && i < used.size(); ++i) {
      counted[i] = untouched(entries()[i], used[i]);
      left += used[i] - counted[i];
    }
    for (std::size_t i = 0; left < 0 && i < used.size(); ++i) {
      if (counted[i] != 0 && !is_under_it(entries()[i])) left += counted[i];
    }
    least = std::min(least, left);
  }
  return least;
}

}  // namespace lamellar::detail
