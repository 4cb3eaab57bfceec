#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "lib/io/compression.hpp"
#include "lib/io/shared_file.hpp"

// Files that a team writes. One that was there is replaced only once the new one is whole and on
// disk, and a failure on any member is the same Error on all.
namespace lamellar::detail {

using ByteWriter = FunctionRef<void(std::span<const std::byte>)>;

/// Collective. The file has `size` bytes and begins with `header`. `write` gives its writer this
/// member's run of them, in order.
void replace_file(TeamState& team, Call call, const std::filesystem::path& path,
                  std::string_view header, std::uint64_t size, Slice own,
                  FunctionRef<void(ByteWriter)> write);

/// Collective. The file holds what `produce` gives its sink on each member, in rank order, and is
/// compressed if its name says so. `produce` may be called twice.
void replace_text_file(TeamState& team, Call call, const std::filesystem::path& path,
                       FunctionRef<void(TextSink)> produce);

}  // namespace lamellar::detail
