// An edge list is a table whose heading, if it has one, says which columns are wanted.
#include <algorithm>
#include <array>
#include <optional>

#include "lib/io/heading.hpp"
#include "lib/io/numbers.hpp"
#include "lib/io/sample_table.hpp"

namespace lamellar::detail {
namespace {

/// Where a heading has the first of some names.
std::optional<std::size_t> column_called(std::span<const std::string> heading,
                                         std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const auto found = std::ranges::find(heading, name, name_key);
    if (found != heading.end()) return static_cast<std::size_t>(found - heading.begin());
  }
  return std::nullopt;
}

/// The two ids, and the weight if the heading or its want of one leaves a place for it.
std::vector<std::size_t> edge_columns(std::span<const std::string> heading) {
  const auto from = column_called(heading, {"from", "source", "src"});
  const auto to = column_called(heading, {"to", "target", "dst", "dest", "destination"});
  const auto weight = column_called(heading, {"weight"});
  // pandas writes its index first, under no name.
  const std::size_t first = heading.size() > 2 && heading.front().empty() ? 1 : 0;
  auto columns = from && to ? std::vector{*from, *to} : std::vector{first, first + 1};
  const std::size_t next = std::max(columns[0], columns[1]) + 1;
  if (weight.value_or(next) >= next || (from && to)) columns.push_back(weight.value_or(next));
  return columns;
}

/// Whether to read the third of the dialect's columns. If the first rows leave it empty, any may.
bool finds_weights(std::span<const SampleRow> rows, Dialect& dialect) {
  bool has_other_text = false;
  for (const SampleRow& row : rows) {
    // NetworkX writes an empty dictionary for an edge with no attributes.
    const std::string_view cell = row[dialect.columns[2]];
    if (!cell.empty() && cell != "{}" && !starts_comment(cell)) return true;
    has_other_text |= !cell.empty();
  }
  return dialect.is_last_optional =
             !has_other_text && (dialect.separator != Dialect::blanks || !dialect.heading.empty());
}

/// A later file may have the first's names in another order.
std::vector<std::size_t> edge_columns(const std::vector<std::string>& heading,
                                      const Dialect* first) {
  if (first == nullptr || first->heading == heading ||
      !std::ranges::is_permutation(first->heading, heading, {}, name_key, name_key))
    return edge_columns(heading);
  std::vector<std::size_t> columns = edge_columns(first->heading);
  for (std::size_t& column : columns) {
    if (column < heading.size())
      column = column_called(heading, {name_key(first->heading[column]).c_str()}).value_or(column);
  }
  return columns;
}

/// Where blanks or tabs separate the columns, lines of other widths may be an adjacency list's.
void settle_width(std::span<const SampleRow> rows, bool has_title, Dialect& dialect) {
  const std::vector<std::string>& cells = rows.front().cells;
  const auto is_two_ids = [](const SampleRow& row) {
    return row.cells.size() == 1 ||
           (row.cells.size() == 2 && row[0].find(' ') == std::string_view::npos &&
            row[1].find(' ') == std::string_view::npos);
  };
  const auto is_as_wide = [&](const SampleRow& row) { return row.cells.size() == cells.size(); };
  const bool has_tabs = dialect.separator == '\t';
  if (has_tabs && !has_title && std::ranges::all_of(rows, is_two_ids)) {
    dialect.separator = Dialect::blanks;  // as a line that is typed into it may have a space
    if (dialect.heading.empty()) dialect.numbers = 2;
  } else if (dialect.heading.empty() && (dialect.separator == Dialect::blanks ||
                                         (has_tabs && !std::ranges::all_of(rows, is_as_wide)))) {
    dialect.numbers = static_cast<std::size_t>(std::ranges::find_if_not(cells, looks_like_number) -
                                               cells.begin());
  }
}

}  // namespace

Dialect read_edge_list_heading(TextCursor& sample, bool wants_weights, const Dialect* first) {
  constexpr std::array ids{column_type<std::uint64_t>(), column_type<std::uint64_t>()};
  const std::size_t begin = sample.at;
  Dialect dialect = read_table_heading(sample, {.types = ids, .has_comments = true}, first);
  if (dialect.separator == 0) return dialect;
  const std::vector<SampleRow> rows = SampleTable(sample, dialect.separator, true).rows;
  dialect.columns = edge_columns(dialect.heading, first);
  if (dialect.columns.size() == 3 && (!wants_weights || !finds_weights(rows, dialect)))
    dialect.columns.pop_back();
  for (const SampleRow& row : rows) {
    if (dialect.decimal == 0) dialect.decimal = evident_mark(row[dialect.columns.back()]);
  }
  if (!rows.empty()) settle_width(rows, sample.at != begin, dialect);
  return dialect;
}

}  // namespace lamellar::detail
