#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "lib/support/posix.hpp"

namespace lamellar::detail {

/// Gives the lines of a text file that start in the bytes from `begin` up to `end`, so readers of
/// adjoining shares see every line once. A line ends with LF, CRLF or CR; a UTF-8 byte order mark
/// is dropped. Throws Error for what cannot be read, and for UTF-16 and gzip files.
class LineReader {
 public:
  LineReader(const std::filesystem::path& path, std::uint64_t begin, std::uint64_t end);

  /// Without its line end, and valid until the next call.
  std::optional<std::string_view> next();

 private:
  enum class Keep : std::uint8_t { line, nothing };

  void check_start();
  std::optional<std::string_view> scan_line(Keep keep);
  bool read_more();

  std::string name_;
  UniqueFd file_;
  std::uint64_t end_;
  std::uint64_t offset_ = 0;  // in the file, of the buffer's first byte
  std::string buffer_;
  std::size_t at_ = 0;  // in the buffer, of the next line
};

}  // namespace lamellar::detail
