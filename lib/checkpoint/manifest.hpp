#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <lamellar/detail/checkpoint/item.hpp>

// What a checkpoint holds, and where. docs/checkpoints.md gives the format of its JSON.
namespace lamellar::detail {

inline constexpr std::uint64_t checkpoint_format = 1;
inline constexpr std::size_t manifest_limit = std::size_t{256} << 20;

struct ManifestEntry {
  /// Of each part, and then the end.
  [[nodiscard]] std::vector<std::uint64_t> starts() const;

  ItemInfo info;
  std::vector<std::uint64_t> parts{};  ///< The bytes that each PE wrote.
  std::uint64_t records = 0;
  bool is_by_index = true;  ///< Always, in a file.

  // Of its file.
  std::uint64_t header = 0;
  std::uint32_t crc32 = 0;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(info, parts, records, is_by_index, header, crc32);
  }
};

struct Manifest {
  std::string directory;  ///< That of its files, within the checkpoint's.
  std::map<std::string, ManifestEntry> entries;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(directory, entries);
  }
};

std::string format_manifest(const Manifest& manifest);

/// Throws Error with the cause. What it gives is consistent in itself.
Manifest parse_manifest(std::string_view text);

/// Throws Error for a name that a manifest or a file system could not hold.
void check_item_name(std::string_view name);

std::string file_name_of(std::string_view name, ItemKind kind);

/// "save-7-" and a random token.
std::string new_save_directory(std::uint64_t number);
/// 0 for any other name.
std::uint64_t number_of_save(std::string_view directory);

/// Such as "an array of 100 float64".
std::string describe(const ItemInfo& info);

}  // namespace lamellar::detail
