#include "lib/memory/memory_limits.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace lamellar::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t unlimited = std::numeric_limits<std::uint64_t>::max();

/// The number after the word `key`, or with no key the number that the file starts with.
std::optional<std::uint64_t> read_number(const fs::path& path, std::string_view key = {}) {
  std::ifstream file(path);
  std::string word;
  while (word != key && file >> word) {
  }
  std::uint64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

struct CgroupFiles {
  const char* mount;
  const char* limit;
  const char* usage;
  const char* inactive_cache;
  const char* active_cache;
};
constexpr CgroupFiles version1{"sys/fs/cgroup/memory", "memory.limit_in_bytes",
                               "memory.usage_in_bytes", "total_inactive_file", "total_active_file"};
constexpr CgroupFiles version2{"sys/fs/cgroup", "memory.max", "memory.current", "inactive_file",
                               "active_file"};

std::uint64_t cgroup_room(const fs::path& directory, const CgroupFiles& files) {
  const auto limit = read_number(directory / files.limit);
  if (!limit) return unlimited;
  const std::uint64_t usage = read_number(directory / files.usage).value_or(0);
  // The kernel drops cached file pages before it kills anything.
  const std::uint64_t cache =
      read_number(directory / "memory.stat", files.inactive_cache).value_or(0) +
      read_number(directory / "memory.stat", files.active_cache).value_or(0);
  return *limit - std::min(*limit, usage - std::min(usage, cache));
}

}  // namespace

std::uint64_t memory_headroom(const fs::path& root) {
  const auto available_kib = read_number(root / "proc/meminfo", "MemAvailable:");
  std::uint64_t room = available_kib ? *available_kib * 1024 : unlimited;

  std::ifstream teams(root / "proc/self/cgroup");
  std::string hierarchy;
  std::string controllers;
  std::string team;
  while (std::getline(teams, hierarchy, ':') && std::getline(teams, controllers, ':') &&
         std::getline(teams, team)) {
    if (!controllers.empty() && controllers != "memory") continue;
    const CgroupFiles& files = controllers.empty() ? version2 : version1;
    for (fs::path level = fs::path(team).relative_path();; level = level.parent_path()) {
      room = std::min(room, cgroup_room(root / files.mount / level, files));
      if (level.empty()) break;
    }
  }
  return room;
}

}  // namespace lamellar::detail
