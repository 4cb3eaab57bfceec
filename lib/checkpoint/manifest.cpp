#include "lib/checkpoint/manifest.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <lamellar/error.hpp>

#include "lib/support/log.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {
namespace {

using nlohmann::json;
using Numbers = std::vector<std::uint64_t>;

static_assert(std::endian::native == std::endian::little, "checkpoints are little-endian");

constexpr std::string_view format_name = "lamellar checkpoint";
constexpr std::string_view save_prefix = "save-";
constexpr std::size_t save_token_length = 12;

struct KindTraits {
  std::string_view name;
  std::string_view noun;
  std::string_view extension;
  std::size_t dimensions;
};

constexpr std::array<KindTraits, 10> kinds{
    {{"value", "a value", "bin", 0},
     {"local", "a local value", "bin", 0},
     {"array", "an array", "npy", 1},
     {"matrix", "a matrix", "npy", 2},
     {"map", "a map", "records", 0},
     {"parameter_server", "a parameter server", "records", 2},
     {"set", "a set", "records", 0},
     {"bag", "a bag", "records", 0},
     {"disjoint_set", "a disjoint set", "records", 0},
     {"sparse_matrix", "a sparse matrix", "records", 2}}};

const KindTraits& traits_of(ItemKind kind) { return kinds.at(static_cast<std::size_t>(kind)); }

/// Of the compact text with sorted keys, so that an editor's layout makes no difference.
std::uint64_t checksum_of(const json& manifest) {
  const std::string text = manifest.dump();
  return crc32_z(0, reinterpret_cast<const unsigned char*>(text.data()), text.size());
}

void require_valid(bool holds, std::string_view what) {
  if (!holds) throw Error(fmt::format("{} is not valid", what));
}

std::uint64_t number_in(const json& value) {
  require_valid(value.is_number_unsigned(), "a number");
  return value.get<std::uint64_t>();
}

/// Their sum is far from overflowing, unless they are `unbounded`.
Numbers numbers_in(const json& list, bool unbounded = false) {
  constexpr std::uint64_t most = std::uint64_t{1} << 60;
  require_valid(list.is_array(), "a list");
  Numbers numbers;
  std::uint64_t sum = 0;
  for (const json& each : list) {
    sum += std::min(numbers.emplace_back(number_in(each)), most);
    require_valid(unbounded || sum < most, "a size");
  }
  return numbers;
}

ManifestEntry parse_entry(const json& item, std::uint64_t pes) {
  const auto* const kind =
      std::ranges::find(kinds, item.at("kind").get<std::string>(), &KindTraits::name);
  require_valid(kind != kinds.end(), "an item's kind");
  ManifestEntry entry{.info = {static_cast<ItemKind>(kind - kinds.begin()), item.at("type")}};
  ItemInfo& info = entry.info;
  info.shape = numbers_in(item.at("shape"), true);
  info.block_length = number_in(item.value("block_length", json(0U)));
  info.counts = numbers_in(item.value("counts", json::array()));
  info.by_columns = item.value("by_columns", false);
  entry.parts = numbers_in(item.at("parts"));
  entry.records = number_in(item.value("records", json(0U)));
  entry.header = numbers_in(json::array({item.at("header")})).front();
  entry.crc32 = static_cast<std::uint32_t>(number_in(item.at("crc32")));
  require_valid(info.shape.size() == kind->dimensions, "an item's shape");
  require_valid(pes != 0 && entry.parts.size() == pes, "an item's list of parts");
  // Only keys and values of no bytes at all make more records than bytes: one, except in a bag.
  require_valid(info.kind == ItemKind::bag || entry.records <= entry.starts().back(),
                "an item's number of records");
  require_valid(
      info.counts.empty() ||
          (kind->dimensions != 0 && std::reduce(info.counts.begin(), info.counts.end()) ==
                                        (info.by_columns ? info.shape.back() : info.shape.front())),
      "an item's list of counts");
  return entry;
}

Manifest parse_document(std::string_view text) {
  json document = json::parse(text, [](int depth, json::parse_event_t /*event*/, json& /*value*/) {
    require_valid(depth < 16, "its nesting");
    return true;
  });
  if (!document.is_object() || document.value("format", json()) != format_name)
    throw Error("it is not the manifest of a checkpoint");
  if (const std::uint64_t version = number_in(document.at("version"));
      version != checkpoint_format) {
    throw Error(fmt::format("its format is version {}, and this release reads version {}{}",
                            version, checkpoint_format,
                            version > checkpoint_format ? "; use a newer one" : ""));
  }
  const std::uint64_t checksum = number_in(document.at("crc32"));
  document.erase("crc32");
  if (checksum != checksum_of(document)) throw Error("it has been altered: its checksum is wrong");

  Manifest manifest{document.at("directory"), {}};
  require_valid(number_of_save(manifest.directory) != 0, "its directory");
  require_valid(document.at("items").is_object(), "its table of items");
  for (const auto& [name, item] : document.at("items").items()) {
    check_item_name(name);
    manifest.entries.emplace(name, parse_entry(item, number_in(document.at("pes"))));
  }
  return manifest;
}

}  // namespace

std::vector<std::uint64_t> ManifestEntry::starts() const {
  Numbers all(parts.size() + 1);
  std::partial_sum(parts.begin(), parts.end(), all.begin() + 1);
  return all;
}

std::string format_manifest(const Manifest& manifest) {
  json document{{"format", format_name},
                {"version", checkpoint_format},
                {"directory", manifest.directory},
                {"items", json::object()}};
  for (const auto& [name, entry] : manifest.entries) {
    const ItemInfo& info = entry.info;
    json item{{"kind", traits_of(info.kind).name},
              {"type", info.type},
              {"shape", info.shape},
              {"file", manifest.directory + '/' + file_name_of(name, info.kind)},
              {"header", entry.header},
              {"parts", entry.parts},
              {"crc32", entry.crc32}};
    if (entry.records != 0) item["records"] = entry.records;
    if (info.block_length != 0) item["block_length"] = info.block_length;
    if (!info.counts.empty()) item["counts"] = info.counts;
    if (info.by_columns) item["by_columns"] = true;
    document["items"][name] = std::move(item);
    document["pes"] = entry.parts.size();
  }
  document["crc32"] = checksum_of(document);
  return document.dump(1) + '\n';
}

Manifest parse_manifest(std::string_view text) {
  try {
    return parse_document(text);
  } catch (const json::parse_error& error) {
    throw Error(fmt::format("it is cut short or is not JSON, at byte {}", error.byte));
  } catch (const json::exception& error) {
    throw Error(fmt::format("it is not a valid manifest: {}", in_quotes(error.what())));
  }
}

void check_item_name(std::string_view name) {
  // Each byte may take three in the name of a file, of which there are 255.
  constexpr std::size_t longest = 80;
  try {
    if (!name.empty() && name.size() <= longest && !json(name).dump().empty()) return;
  } catch (const json::type_error&) {  // NOLINT(bugprone-empty-catch): it is not UTF-8
  }
  throw Error(fmt::format("a name in a checkpoint is 1 to {} bytes of UTF-8, which {} is not",
                          longest, in_quotes(name)));
}

std::string file_name_of(std::string_view name, ItemKind kind) {
  std::string file;
  for (const char letter : name) {
    // Capitals are escaped too, for the file systems that take them for small letters.
    const bool is_plain = (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
                          letter == '_' || (letter == '-' && !file.empty());
    file += is_plain ? std::string(1, letter)
                     : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return fmt::format("{}.{}", file, traits_of(kind).extension);
}

std::string new_save_directory(std::uint64_t number) {
  return fmt::format("{}{}-{}", save_prefix, number, random_token().substr(0, save_token_length));
}

std::uint64_t number_of_save(std::string_view directory) {
  if (!directory.starts_with(save_prefix)) return 0;
  std::uint64_t number = 0;
  const std::string_view rest(
      std::from_chars(directory.data() + save_prefix.size(), directory.end(), number).ptr,
      directory.end());
  const bool has_token = rest.size() == 1 + save_token_length && rest.starts_with('-') &&
                         rest.find_first_not_of("0123456789abcdef", 1) == std::string_view::npos;
  return has_token ? number : 0;
}

std::string describe(const ItemInfo& info) {
  return fmt::format("{} of {}{}{}", traits_of(info.kind).noun, fmt::join(info.shape, " by "),
                     info.shape.empty() ? "" : " ", info.type);
}

}  // namespace lamellar::detail
