#pragma once

#include <cstdint>
#include <filesystem>

namespace lamellar::detail {

/// The bytes that this process could still touch: the least of the host's available memory and
/// the room under the limit of each cgroup that it is in. `root` is where /proc and /sys are.
std::uint64_t memory_headroom(const std::filesystem::path& root = "/");

}  // namespace lamellar::detail
