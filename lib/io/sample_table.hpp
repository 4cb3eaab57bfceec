#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "lib/io/text.hpp"

namespace lamellar::detail {

/// NumPy begins a heading with a comment's sign.
inline std::string_view bare_name(std::string_view cell) { return trimmed(cell, " \t#"); }
/// What two names share that are the same but for case.
inline std::string name_key(std::string_view cell) { return lower_case(bare_name(cell)); }

/// Lines that begin like comments may be a long title, but in a table also its values.
inline constexpr std::size_t most_sampled_rows = std::size_t{32} << 10;

struct SampleRow {
  [[nodiscard]] std::string_view operator[](std::size_t column) const {
    return column < cells.size() ? trimmed(cells[column]) : "";
  }
  [[nodiscard]] std::size_t filled() const {
    return static_cast<std::size_t>(std::ranges::count_if(
        cells, [](const std::string& cell) { return !trimmed(cell).empty(); }));
  }

  std::vector<std::string> cells;
  std::size_t begin = 0;
  std::size_t end = 0;
  bool is_comment = false;
  bool is_fence = false;   // only a table of one column keeps those
  bool is_broken = false;  // its quotes are wrong, so it is cut at every separator
};

/// The first rows that are not empty, as one separator would divide them.
struct SampleTable {
  SampleTable(TextCursor cursor, char separator, bool has_comments);

  [[nodiscard]] bool may_be_title(const SampleRow& row) const {
    return row.is_comment || row.is_broken || (width > 1 && row.filled() == 1);
  }
  /// The first row that cannot be a title, or else the first of all.
  [[nodiscard]] std::size_t top() const {
    const auto row =
        std::ranges::find_if(rows, [this](const SampleRow& each) { return !may_be_title(each); });
    return row != rows.end() ? static_cast<std::size_t>(row - rows.begin()) : 0;
  }

  char separator;
  std::vector<SampleRow> rows;
  std::size_t plain_rows = 0;
  std::size_t width = 0;  // the commonest
  std::size_t rows_of_width = 0;
};

}  // namespace lamellar::detail
