#include "lib/io/sample_table.hpp"

#include <functional>
#include <map>
#include <ranges>

#include <lamellar/error.hpp>

#include "lib/io/rows.hpp"

namespace lamellar::detail {

SampleTable::SampleTable(TextCursor cursor, char separator, bool has_comments)
    : separator(separator) {
  constexpr std::size_t enough = 64;
  std::map<std::size_t, std::size_t> by_width;
  while (cursor.has_more() && plain_rows < enough && rows.size() < most_sampled_rows) {
    const std::string_view rest = cursor.text.substr(cursor.at);
    SampleRow row{{}, cursor.at, 0, starts_comment(rest), starts_fence(rest)};
    if (row.is_comment && has_comments) {
      take_line(cursor);
      continue;
    }
    try {
      row.cells = take_cells(cursor, separator);
    } catch (const Error&) {
      // A title may hold any quotes, and a row's are refused when it is read.
      for (const auto cell : std::views::split(take_line(cursor), separator))
        row.cells.emplace_back(cell.begin(), cell.end());
      row.is_broken = true;
    }
    if (row.is_comment && separator == Dialect::blanks && row.cells.front().size() == 1)
      row.cells.erase(row.cells.begin());
    row.end = cursor.at;
    if (row.filled() == 0) continue;
    if (!row.is_comment && !row.is_fence) {
      ++plain_rows;
      if (++by_width[row.cells.size()] >= rows_of_width) {
        width = row.cells.size();
        rows_of_width = by_width[width];
      }
    }
    rows.push_back(std::move(row));
  }
  if (width > 1) std::erase_if(rows, std::mem_fn(&SampleRow::is_fence));
}

}  // namespace lamellar::detail
