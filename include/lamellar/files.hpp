#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

namespace lamellar {

/// What a team reads: a path, or a range or braced list of paths. A directory stands for its files
/// in name order, without hidden ones and subdirectories. A file that is compressed with gzip,
/// bzip2, xz or zstd reads as its contents, whatever its name.
class FileSource {
  using Path = std::filesystem::path;

 public:
  // NOLINTBEGIN(*-explicit-*)
  template <std::convertible_to<Path> P>
  FileSource(P&& path) : paths_{Path(std::forward<P>(path))} {}

  template <std::ranges::input_range R>
    requires(!std::convertible_to<R, Path> &&
             std::convertible_to<std::ranges::range_reference_t<R>, Path>)
  FileSource(R&& paths) {
    for (auto&& path : paths) paths_.emplace_back(path);
  }

  FileSource(std::initializer_list<Path> paths) : paths_(paths) {}
  // NOLINTEND(*-explicit-*)

  [[nodiscard]] const std::vector<Path>& paths() const noexcept { return paths_; }

 private:
  std::vector<Path> paths_;
};

/// How a table is written. What is left empty is found from the first rows of each file.
struct CsvFormat {
  std::optional<char> separator{};  ///< A space stands for any run of spaces and tabs.
  std::optional<char> decimal{};    ///< A point or a comma.
  std::optional<bool> heading{};    ///< If false, not even a title is skipped.
};

/// What `for_each_edge` has read, on all members.
struct EdgeFileInfo {
  std::uint64_t edges = 0;
  /// The banner of a Matrix Market file says that each edge stands for both directions.
  bool is_symmetric = false;
};

}  // namespace lamellar
