#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lamellar::detail {

/// What the banner and the size line of a Matrix Market file say.
struct MatrixHeader {
  enum class Field : std::uint8_t { real, integer, pattern, complex };
  enum class Symmetry : std::uint8_t { general, symmetric, skew };

  std::uint64_t rows = 0;
  std::uint64_t cols = 0;
  std::uint64_t entries = 0;    ///< 0 for a file that only continues another.
  std::uint64_t size_line = 0;  ///< Its number.
  Field field = Field::real;
  Symmetry symmetry = Symmetry::general;
  bool is_array = false;
};

/// What the start of a file says about its records.
struct Dialect {
  /// As a separator it stands for any run of spaces and tabs, and no cell then holds a line's end.
  static constexpr char blanks = ' ';

  template <class Archive>
  void serialize(Archive& archive) {
    archive(start, start_line, separator, decimal, has_comments, skips_fences, is_padded,
            is_last_optional, columns, heading, titles, numbers, matrix);
  }

  std::uint64_t start = 0;  ///< The offset of the first record.
  std::uint64_t start_line = 1;
  char separator = 0;  ///< 0 where records have no cells, or there are none.
  char decimal = 0;    ///< 0 where the first rows do not show it.
  bool has_comments = false;
  bool skips_fences = false;      ///< Those of Markdown, which cannot be rows of several columns.
  bool is_padded = false;         ///< The spaces after a separator are no part of a cell.
  bool is_last_optional = false;  ///< Of the columns, whatever its type.
  std::vector<std::size_t> columns{};  ///< Where each value that is wanted stands.
  std::vector<std::string> heading{};
  std::size_t titles = 0;   ///< Rows above the heading, from the first with several cells.
  std::size_t numbers = 0;  ///< How many each row begins with; 0 where that may vary.
  std::optional<MatrixHeader> matrix{};
};

}  // namespace lamellar::detail
