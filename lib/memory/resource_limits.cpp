#include "lib/memory/resource_limits.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <string_view>

#include <lamellar/detail/support/function_ref.hpp>

namespace lamellar::detail {
namespace {

namespace fs = std::filesystem;

/// The number after the word `key`, or with no key the number that the file starts with.
std::optional<std::int64_t> read_number(const fs::path& path, std::string_view key = {}) {
  std::ifstream file(path);
  std::string word;
  while (word != key && file >> word) {
  }
  std::int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

/// Calls `visit(directory, is_version_2)` for a process's cgroup and each one above it.
void for_each_cgroup(const std::string& controller, const std::string& process,
                     const fs::path& root, FunctionRef<void(const fs::path&, bool)> visit) {
  std::ifstream list(root / "proc" / process / "cgroup");
  std::string hierarchy;
  std::string controllers;
  std::string cgroup;
  while (std::getline(list, hierarchy, ':') && std::getline(list, controllers, ':') &&
         std::getline(list, cgroup)) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 &&
        (',' + controllers + ',').find(',' + controller + ',') == std::string::npos)
      continue;
    const fs::path mount = root / "sys/fs/cgroup" / (is_version_2 ? "" : controller);
    for (fs::path level = fs::path(cgroup).relative_path();; level = level.parent_path()) {
      visit(mount / level, is_version_2);
      if (level.empty()) break;
    }
  }
}

struct MemoryFiles {
  const char* limit;
  const char* usage;
  const char* inactive_cache;
  const char* active_cache;
};
constexpr MemoryFiles version1{"memory.limit_in_bytes", "memory.usage_in_bytes",
                               "total_inactive_file", "total_active_file"};
constexpr MemoryFiles version2{"memory.max", "memory.current", "inactive_file", "active_file"};

}  // namespace

std::vector<MemoryRoom> memory_room(const std::string& process, const fs::path& root) {
  std::vector<MemoryRoom> rooms;
  if (const auto available_kib = read_number(root / "proc/meminfo", "MemAvailable:"))
    rooms.push_back({{}, static_cast<std::uint64_t>(*available_kib) * 1024});
  for_each_cgroup("memory", process, root, [&](const fs::path& directory, bool is_version_2) {
    const MemoryFiles& files = is_version_2 ? version2 : version1;
    const auto limit = read_number(directory / files.limit);
    if (!limit) return;
    // The kernel drops cached file pages before it kills anything.
    const std::int64_t held =
        read_number(directory / files.usage).value_or(0) -
        read_number(directory / "memory.stat", files.inactive_cache).value_or(0) -
        read_number(directory / "memory.stat", files.active_cache).value_or(0);
    rooms.push_back({directory, static_cast<std::uint64_t>(
                                    *limit - std::clamp<std::int64_t>(held, 0, *limit))});
  });
  return rooms;
}

std::optional<CpuQuota> cpu_quota(const fs::path& root) {
  std::optional<CpuQuota> lowest;
  for_each_cgroup("cpu", "self", root, [&](const fs::path& directory, bool is_version_2) {
    // With no limit the quota is "max", or in version 1 negative.
    double quota = 0;
    double period = 0;
    if (is_version_2) {
      std::ifstream(directory / "cpu.max") >> quota >> period;
    } else {
      std::ifstream(directory / "cpu.cfs_quota_us") >> quota;
      std::ifstream(directory / "cpu.cfs_period_us") >> period;
    }
    struct stat status{};
    if (quota <= 0 || period <= 0 || stat(directory.c_str(), &status) != 0) return;
    if (!lowest || quota / period <= lowest->cpus) lowest = {quota / period, status.st_ino};
  });
  return lowest;
}

}  // namespace lamellar::detail
