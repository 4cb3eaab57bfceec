#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// What the host and its cgroups allow. In each call, `root` is where /proc and /sys are.
namespace lamellar::detail {

/// The bytes that could still be touched on the host, or under one cgroup's limit.
struct MemoryRoom {
  std::filesystem::path cgroup;  ///< Its directory; empty for the host.
  std::uint64_t bytes = 0;
};

/// For the host, and for each cgroup with a limit that a process is in.
std::vector<MemoryRoom> memory_room(const std::string& process = "self",
                                    const std::filesystem::path& root = "/");

/// The CPU time that a cgroup's processes share.
struct CpuQuota {
  double cpus = 0;
  std::uint64_t cgroup = 0;  ///< The same for all of its processes, whatever their namespaces.
};

/// The lowest of those that this process is under.
std::optional<CpuQuota> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace lamellar::detail
