#include <array>
#include <string>

#include <lamellar/error.hpp>

#include "lib/io/heading.hpp"
#include "lib/io/matrix_header.hpp"
#include "lib/io/rows.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/harness/split_text.hpp"

namespace {

using namespace lamellar::detail;

/// The cells of all rows up to the first fault, and whether there was one.
std::string cells_of(const std::vector<std::string>& chunks, const Dialect& dialect,
                     std::span<const ColumnType> types) {
  std::string all;
  try {
    for (const std::string& chunk : chunks) {
      TextCursor cursor{chunk};
      parse_rows(cursor, dialect, types, [&](std::span<const Cell> cells) {
        for (const Cell& cell : cells) all.append(cell.text) += '\x1f';
      });
    }
  } catch (const lamellar::Error&) {
    all += "fault";
  }
  return all;
}

template <class ReadHeading>
bool is_read_soundly(std::string_view input, std::span<const ColumnType> types,
                     ReadHeading read_heading) {
  TextCursor sample{input};
  Dialect dialect;
  try {
    dialect = read_heading(sample, nullptr);
    // The rest, as a later part.
    TextCursor part{input.substr(input.size() / 2)};
    if (dialect.separator != 0) read_heading(part, &dialect);
  } catch (const lamellar::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is sound
  }
  if (sample.at > input.size() || dialect.columns.size() > types.size()) return false;
  if (dialect.separator == 0) return true;
  const std::string rows(input.substr(sample.at));
  const Framing framing{
      .longest = longest_row,
      .separator = dialect.separator != Dialect::blanks ? dialect.separator : '\0',
      .has_comments = dialect.has_comments};
  return cells_of({rows}, dialect, types) ==
         cells_of(split_text(rows, framing, {rows.size() / 3, rows.size() / 2}, 5), dialect, types);
}

}  // namespace

bool tables_are_sound(std::string_view input) {
  constexpr std::array mixed{column_type<std::int16_t>(), column_type<std::string_view>(),
                             column_type<std::optional<float>>()};
  constexpr std::array entry{column_type<std::uint64_t>(), column_type<std::uint64_t>(),
                             column_type<double>()};
  const std::array<std::string, 3> names{"a", "b", "c"};
  const auto table = [&](TableRequest request) {
    return is_read_soundly(input, request.types, [&](TextCursor& sample, const Dialect* first) {
      return read_table_heading(sample, request, first);
    });
  };
  return table({mixed}) && table({mixed, names}) && table({std::span(mixed).subspan(1, 1)}) &&
         table({std::span(mixed).last(1)}) &&
         is_read_soundly(input, entry, [](TextCursor& sample, const Dialect* first) {
           const std::optional<Dialect> matrix = read_matrix_heading(sample, true, first);
           return matrix ? *matrix : read_edge_list_heading(sample, true, first);
         });
}
