#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <lamellar/detail/support/cells.hpp>

#include "lib/io/dialect.hpp"
#include "lib/io/text.hpp"

// The rows of a table, with cells as RFC 4180 quotes them. Errors begin with the column.
namespace lamellar::detail {

inline constexpr std::size_t longest_row = std::size_t{64} << 20;

/// Gives the cells of the row at the cursor, and moves past it.
std::vector<std::string> take_cells(TextCursor& cursor, char separator);

/// Calls `visit` for each row that is not empty, with a cell for each of the dialect's columns. The
/// cursor is at the row's start during the call.
void parse_rows(TextCursor& cursor, const Dialect& dialect, std::span<const ColumnType> types,
                VisitRow visit);

}  // namespace lamellar::detail
