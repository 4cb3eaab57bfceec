#pragma once

#include <cstddef>
#include <span>

namespace lamellar::detail {

/// Highway's sort is in a plug-in, as merely loading its library takes milliseconds.
struct SortPlugin {
  const char* version;
  /// Integers of 2, 4 or 8 bytes. It may use as many bytes at `scratch`, unless that is null.
  void (*sort)(std::span<std::byte> integers, std::size_t size, bool is_signed, std::byte* scratch);
};

}  // namespace lamellar::detail
