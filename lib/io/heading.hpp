#pragma once

#include <span>
#include <string>
#include <vector>

#include <lamellar/detail/support/cells.hpp>
#include <lamellar/files.hpp>

#include "lib/io/dialect.hpp"
#include "lib/io/text.hpp"

// What the first lines of a table say: its separator, its decimal mark, its heading, and where the
// wanted columns are. Each call leaves the cursor at the first row of values. `first` is the
// dialect of the source's first file, if this is a later one: a part may have no heading of its
// own.
namespace lamellar::detail {

struct TableRequest {
  std::span<const ColumnType> types;
  std::span<const std::string> names{};  ///< One for each type, or none for the first columns.
  CsvFormat format{};
  bool has_comments = false;
};

/// Throws Error for a request that no file could meet.
void check_request(const TableRequest& request);

Dialect read_table_heading(TextCursor& sample, const TableRequest& request, const Dialect* first);

/// The columns are the two ids and, if it is wanted and the file has one, the weight.
Dialect read_edge_list_heading(TextCursor& sample, bool wants_weights, const Dialect* first);

}  // namespace lamellar::detail
