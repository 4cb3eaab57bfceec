#include <zlib.h>

#include <algorithm>
#include <string>

#include <nlohmann/json.hpp>

#include <lamellar/detail/checkpoint/records.hpp>
#include <lamellar/error.hpp>

#include "lib/checkpoint/manifest.hpp"
#include "tests/fuzz/targets.hpp"

using namespace lamellar::detail;

namespace {

/// Gives a manifest the right checksum, so that changes get past that check.
std::string resealed(std::string_view text) {
  if (std::ranges::count(text, '[') + std::ranges::count(text, '{') > 100) return std::string(text);
  nlohmann::json document = nlohmann::json::parse(text, nullptr, false);
  if (!document.is_object()) return std::string(text);
  document.erase("crc32");
  const std::string compact = document.dump();
  document["crc32"] =
      crc32_z(0, reinterpret_cast<const unsigned char*>(compact.data()), compact.size());
  return document.dump();
}

}  // namespace

bool manifest_is_sound(std::string_view input) {
  Manifest manifest;
  try {
    manifest = parse_manifest(resealed(input));
  } catch (const lamellar::Error&) {
    return true;
  }
  const std::string text = format_manifest(manifest);
  return manifest.directory.find('/') == std::string::npos &&
         format_manifest(parse_manifest(text)) == text;
}

bool records_are_sound(std::string_view input) {
  bool stays_inside = true;
  const StoredItem stored{.info = {},
                          .starts = {0, input.size()},
                          .records = input.size(),
                          .read = [&](std::uint64_t offset, std::span<std::byte> bytes) {
                            stays_inside &= offset + bytes.size() <= input.size();
                            input.copy(reinterpret_cast<char*>(bytes.data()), bytes.size(), offset);
                          }};
  const auto count_on = [&](std::size_t readers) {
    std::uint64_t found = 0;
    for (lamellar::Pe rank = 0; rank < readers; ++rank) {
      for_each_record_block(stored, rank, readers, [&](Reader& in, std::uint64_t count) {
        for (std::uint64_t i = 0; i < count; ++i, ++found) decode<std::pair<std::string, int>>(in);
      });
    }
    return found;
  };
  try {
    return count_on(1) == count_on(3) && stays_inside;
  } catch (const lamellar::Error&) {
    return stays_inside;
  }
}
