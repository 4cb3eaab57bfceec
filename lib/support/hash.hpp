#pragma once

#include <cstdint>
#include <string_view>

namespace lamellar::detail {

/// FNV-1a. Unlike std::hash it gives the same value in every process and build.
constexpr std::uint64_t stable_hash(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace lamellar::detail
