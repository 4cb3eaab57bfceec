#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

namespace lamellar::detail {

/// The NUMA node that has all of these CPUs, which are in order. Nothing if they span several.
/// `root` is where /sys is.
std::optional<unsigned> numa_node_of(std::span<const std::uint16_t> cpus,
                                     const std::filesystem::path& root = "/");

/// Has the pages of a shared mapping placed on that node while it has room, whichever process
/// touches them first. A policy that this process was started with, as by `numactl`, is left alone.
void prefer_numa_node(std::span<std::byte> pages, unsigned node) noexcept;

}  // namespace lamellar::detail
