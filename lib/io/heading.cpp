#include "lib/io/heading.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>
#include <tuple>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/io/numbers.hpp"
#include "lib/io/rows.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

using Columns = std::vector<std::size_t>;
using Names = std::span<const std::string>;

/// In the order that settles a tie: a comma inside a cell is likelier than a tab.
constexpr std::array usual_separators{'\t', ';', ',', '|', Dialect::blanks};

/// NumPy begins a heading with a comment's sign.
std::string_view bare_name(std::string_view cell) { return trimmed(cell, " \t#"); }
std::string name_key(std::string_view cell) { return in_lower_case(bare_name(cell)); }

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
  bool is_broken = false;  // its quotes are wrong, so it is cut at every separator
};

/// The first rows that are not empty, as one separator would divide them.
struct SampleTable {
  SampleTable(TextCursor cursor, char separator, bool has_comments) : separator(separator) {
    constexpr std::size_t enough = 64;
    std::map<std::size_t, std::size_t> by_width;
    while (cursor.has_more() && plain_rows < enough) {
      SampleRow row{{}, cursor.at, 0, starts_comment(cursor.text.substr(cursor.at))};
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
      if (!row.is_comment) {
        ++plain_rows;
        if (++by_width[row.cells.size()] >= rows_of_width) {
          width = row.cells.size();
          rows_of_width = by_width[width];
        }
      }
      rows.push_back(std::move(row));
    }
  }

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

Columns first_columns(std::size_t count) {
  Columns columns(count);
  std::iota(columns.begin(), columns.end(), std::size_t{0});
  return columns;
}

std::optional<Columns> find_names(const SampleRow& row, Names names) {
  Columns columns;
  std::vector<std::string> keys;
  for (const std::string& cell : row.cells) keys.push_back(name_key(cell));
  for (const std::string& name : names) {
    // Where two differ only in case, that decides.
    const auto exact = std::ranges::find(row.cells, bare_name(name), bare_name);
    const auto column = exact != row.cells.end()
                            ? exact - row.cells.begin()
                            : std::ranges::find(keys, name_key(name)) - keys.begin();
    if (column == std::ssize(keys)) return std::nullopt;
    columns.push_back(static_cast<std::size_t>(column));
  }
  return columns;
}

class HeadingReader {
 public:
  HeadingReader(TextCursor& sample, const TableRequest& request, const Dialect* first)
      : sample_(sample), request_(request), first_(first) {
    if (const std::size_t zero = sample.text.substr(0, 512).find('\0'); zero < sample.text.size()) {
      sample.at = zero;
      throw Error("it is not text; unpack an archive, or save a workbook as CSV in UTF-8");
    }
    const std::optional<char> given = request.format.separator;
    for (const char separator : given ? std::span(&*given, 1) : std::span(usual_separators))
      tables_.emplace_back(sample, separator, request.has_comments);
  }

  Dialect read() {
    if (std::ranges::any_of(tables_, [](const SampleTable& each) { return each.rows.empty(); })) {
      sample_.at = sample_.text.size();
      return {};
    }
    if (!request_.names.empty()) {
      if (std::optional<Dialect> named = by_names(request_.names)) return *named;
      return as_continuation();
    }
    if (first_ == nullptr) return by_position();
    if (!first_->heading.empty()) {
      // A part may have the same columns in another order.
      if (std::optional<Dialect> named = by_names(names_in_first())) return *named;
    }
    const SampleRow& row = table_of_first().rows.front();
    const bool is_in_place = first_->columns == first_columns(first_->columns.size());
    if (is_in_place
            ? fits(row) && row.cells.size() >= std::min<std::size_t>(first_->heading.size(), 2)
            : !has_own_heading())
      return as_continuation();
    return by_position();
  }

  /// Of the dialect that `read` gave.
  [[nodiscard]] std::span<const SampleRow> rows_of_values() const { return values_; }

 private:
  [[nodiscard]] const SampleTable& table_of_first() const {
    return *std::ranges::find(tables_, first_->separator, &SampleTable::separator);
  }

  [[nodiscard]] std::vector<std::string> names_in_first() const {
    std::vector<std::string> names;
    for (const std::size_t column : first_->columns)
      names.push_back(column < first_->heading.size() ? first_->heading[column] : "\n");
    names.resize(request_.types.size());
    return names;
  }

  Dialect dialect_of(const SampleTable& table, std::size_t first_row, Columns columns) {
    values_ = std::span(table.rows).subspan(first_row);
    Dialect dialect{.separator = table.separator,
                    .decimal = request_.format.decimal.value_or(0),
                    .has_comments = request_.has_comments,
                    .columns = std::move(columns)};
    for (const SampleRow& row : values_) {
      for (std::size_t i = 0; i < request_.types.size() && dialect.decimal == 0; ++i) {
        if (request_.types[i].is_number()) dialect.decimal = evident_mark(row[dialect.columns[i]]);
      }
    }
    if (dialect.decimal == 0 && first_ != nullptr && first_->separator == table.separator)
      dialect.decimal = first_->decimal;
    return dialect;
  }

  Dialect under_heading(const SampleTable& table, std::size_t row, Columns columns) {
    Dialect dialect = dialect_of(table, row + 1, std::move(columns));
    for (const std::string& cell : table.rows[row].cells)
      dialect.heading.emplace_back(trimmed(cell));
    sample_.at = table.rows[row].end;
    return dialect;
  }

  std::optional<Dialect> by_names(Names names) {
    const SampleTable* best = nullptr;
    std::size_t best_row = 0;
    Columns best_columns;
    for (const SampleTable& table : tables_) {
      // The words of a title, or of longer names, may be the names.
      const auto divides_all = [](const SampleTable& other) {
        return other.separator != Dialect::blanks && other.width > 1 &&
               other.rows_of_width == other.plain_rows;
      };
      if (table.separator == Dialect::blanks &&
          (best != nullptr || std::ranges::any_of(tables_, divides_all)))
        break;
      for (std::size_t row = 0; row < table.rows.size(); ++row) {
        std::optional<Columns> columns = find_names(table.rows[row], names);
        if (!columns) continue;
        if (best == nullptr || table.rows[row].filled() > best->rows[best_row].filled())
          std::tie(best, best_row, best_columns) = std::tuple(&table, row, *columns);
        if (!table.may_be_title(table.rows[row])) break;
      }
      // In a later part, such a row far down is one of values.
      if (first_ != nullptr && best == &table && best_row > table.top()) best = nullptr;
    }
    if (best == nullptr) return std::nullopt;
    const SampleRow& heading = best->rows[best_row];
    for (const std::size_t column : best_columns) {
      if (std::ranges::count(best_columns, column) == 1 &&
          std::ranges::count(heading.cells, bare_name(heading.cells[column]), bare_name) == 1)
        continue;
      if (request_.names.empty()) return std::nullopt;
      sample_.at = heading.begin;
      throw Error(fmt::format("the name {} fits more than one column, or is asked for twice",
                              in_quotes(heading[column])));
    }
    return under_heading(*best, best_row, std::move(best_columns));
  }

  /// For a file that lacks the names. It may be a part that was cut from below the first's heading.
  Dialect as_continuation() {
    if (first_ != nullptr) {
      const SampleTable& table = table_of_first();
      const SampleRow& row = table.rows[table.top()];
      const auto is_name = [&](const std::string& cell) {
        return !name_key(cell).empty() && !looks_like_number(cell) &&
               std::ranges::count(first_->heading, name_key(cell), name_key) != 0;
      };
      if (request_.names.empty() || std::ranges::none_of(row.cells, is_name)) {
        Dialect dialect = dialect_of(table, 0, first_->columns);
        dialect.heading = first_->heading;
        return dialect;
      }
    }
    const SampleTable& table = *std::ranges::max_element(tables_, {}, [](const SampleTable& each) {
      return each.separator != Dialect::blanks ? evenness(each) : 0;
    });
    const SampleRow& row = table.rows[table.top()];
    const auto lacking = std::ranges::find_if(
        request_.names, [&](const std::string& name) { return !find_names(row, {&name, 1}); });
    std::string shown;
    for (const std::string& cell : row.cells | std::views::take(20))
      shown += (shown.empty() ? "" : ", ") + in_quotes(cell);
    sample_.at = row.begin;
    throw Error(
        fmt::format("the heading has no column {}; it holds {}{}",
                    in_quotes(lacking != request_.names.end() ? *lacking : request_.names.front()),
                    shown, row.cells.size() > 20 ? " and more" : ""));
  }

  /// How many rows have the commonest width, if most do and the separator divides them.
  static std::size_t evenness(const SampleTable& table) {
    return table.width > 1 && 2 * table.rows_of_width >= table.plain_rows ? table.rows_of_width : 0;
  }

  [[nodiscard]] bool fits(const SampleRow& row) const {
    for (std::size_t i = 0; i < request_.types.size(); ++i) {
      const ColumnType type = request_.types[i];
      if (type.is_optional && row[i].empty()) continue;
      if (i >= row.cells.size() || (type.is_number() && !looks_like_number(row[i]))) return false;
    }
    return true;
  }

  [[nodiscard]] const SampleTable& likeliest_table() const {
    const bool wants_text = !std::ranges::all_of(request_.types, &ColumnType::is_number);
    return *std::ranges::max_element(tables_, {}, [&](const SampleTable& table) {
      if (table.separator == Dialect::blanks && wants_text)
        return std::tuple(std::ptrdiff_t{-1}, std::size_t{0});
      return std::tuple(
          std::ranges::count_if(table.rows, [this](const SampleRow& row) { return fits(row); }),
          evenness(table));
    });
  }

  /// Those that are wanted as numbers. If none is, those in which all rows below the top have one.
  [[nodiscard]] Columns numeric_columns(const SampleTable& table) const {
    Columns columns;
    for (std::size_t i = 0; i < request_.types.size(); ++i) {
      if (request_.types[i].is_number()) columns.push_back(i);
    }
    const auto below = std::span(table.rows).subspan(table.top() + 1);
    if (!columns.empty() || below.empty()) return columns;
    for (std::size_t i = 0; i < table.width; ++i) {
      if (std::ranges::all_of(below,
                              [i](const SampleRow& row) { return looks_like_number(row[i]); }))
        columns.push_back(i);
    }
    return columns;
  }

  /// Whether a row has words in those columns, and no number.
  static bool is_in_words(const SampleRow& row, const Columns& numeric) {
    static const std::set<std::string, std::less<>> lost_values{"na", "n/a", "null", "none"};
    if (row.is_broken) return false;
    bool has_word = false;
    for (const std::size_t column : numeric) {
      const std::string_view cell = row[column];
      if (cell.empty()) continue;
      const bool is_error = cell.starts_with('#') && !starts_comment(cell);
      if (looks_like_number(cell) || is_error || lost_values.contains(name_key(cell))) return false;
      has_word |= cell.find_first_not_of("0123456789+-.,:/%$ ") != std::string_view::npos;
    }
    return has_word;
  }

  /// A title may fill several cells, if they are fewer than the heading's or a gap follows.
  static bool is_title_over(const SampleRow& row, const SampleRow& next, const Columns& numeric) {
    return (row.filled() < next.filled() || row.end != next.begin) && is_in_words(next, numeric) &&
           std::ranges::none_of(next.cells, looks_like_number);
  }

  [[nodiscard]] bool has_own_heading() const {
    const SampleTable& table = likeliest_table();
    return std::ranges::none_of(table.rows[table.top()].cells, looks_like_number);
  }

  Dialect by_position() {
    const SampleTable& table = likeliest_table();
    Columns columns = first_columns(request_.types.size());
    const std::optional<bool> has_heading = request_.format.heading;
    if (has_heading == false) return dialect_of(table, 0, std::move(columns));
    const Columns numeric = numeric_columns(table);
    const bool is_top_in_words = is_in_words(table.rows[table.top()], numeric);
    if (has_heading == true && !is_top_in_words && table.top() != 0) {
      // NumPy's heading is a comment, and that of pandas may name one column of two.
      const SampleRow& above = table.rows[table.top() - 1];
      if (above.cells.size() == table.width && (above.is_comment || above[0].empty()))
        return under_heading(table, table.top() - 1, std::move(columns));
    }
    if (has_heading == true || is_top_in_words) {
      std::size_t row = table.top();
      while (has_heading != true && row + 1 < table.rows.size() &&
             is_title_over(table.rows[row], table.rows[row + 1], numeric))
        ++row;
      return under_heading(table, row, std::move(columns));
    }
    std::size_t titles = 0;
    for (const SampleRow& row : std::span(table.rows).first(table.top())) {
      const bool is_word = row.cells.size() == 1 && !row.is_broken && !looks_like_number(row[0]);
      if (fits(row) || !(row.is_comment || is_word || is_in_words(row, numeric))) break;
      sample_.at = row.end;
      ++titles;
    }
    if (titles != 0) refuse_one_column_with_commas(table, titles);
    return dialect_of(table, titles, std::move(columns));
  }

  /// A word above rows such as 1,5 is a title over two columns, or the heading of one.
  void refuse_one_column_with_commas(const SampleTable& table, std::size_t titles) {
    if (request_.format.separator || table.separator != ',' || table.width != 2 ||
        request_.types.size() != 1 || request_.types[0].kind != ColumnType::Kind::real)
      return;
    const SampleRow& row = table.rows[titles];
    if (evident_mark(fmt::format("{},{}", row[0], row[1])) == 0) return;
    sample_.at = row.begin;
    throw Error(
        "the comma may be the separator or the decimal mark; name the separator in a CsvFormat");
  }

  TextCursor& sample_;
  const TableRequest& request_;
  const Dialect* const first_;
  std::vector<SampleTable> tables_;
  std::span<const SampleRow> values_;
};

/// Where a heading has the first of some names.
std::optional<std::size_t> column_called(Names heading, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const auto found = std::ranges::find(heading, name, name_key);
    if (found != heading.end()) return static_cast<std::size_t>(found - heading.begin());
  }
  return std::nullopt;
}

/// The two ids, and the weight if the heading or its want of one leaves a place for it.
Columns edge_columns(Names heading) {
  const auto from = column_called(heading, {"from", "source", "src"});
  const auto to = column_called(heading, {"to", "target", "dst", "dest", "destination"});
  const auto weight = column_called(heading, {"weight"});
  // pandas writes its index first, under no name.
  const std::size_t first = heading.size() > 2 && heading.front().empty() ? 1 : 0;
  Columns columns = from && to ? Columns{*from, *to} : Columns{first, first + 1};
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
  return dialect.is_last_optional = !has_other_text && dialect.separator != Dialect::blanks;
}

}  // namespace

void check_request(const TableRequest& request) {
  const CsvFormat& format = request.format;
  if (!request.names.empty() && request.names.size() != request.types.size()) {
    throw Error(fmt::format("for_each_row was given {} names for {} types", request.names.size(),
                            request.types.size()));
  }
  if (!request.names.empty() && format.heading == false)
    throw Error("for_each_row cannot find columns by name in a file that has no heading");
  if (format.decimal.value_or('.') != '.' && format.decimal != ',')
    throw Error("a CsvFormat's decimal mark must be '.' or ','");
  if (const char separator = format.separator.value_or(',');
      separator == 0 || is_line_end(separator) || std::isalnum(separator & 0xff) != 0 ||
      std::string_view("\".+-").find(separator) != std::string_view::npos)
    throw Error("a CsvFormat's separator cannot be a quote, a line's end or part of a number");
}

Dialect read_table_heading(TextCursor& sample, const TableRequest& request, const Dialect* first) {
  return HeadingReader(sample, request, first).read();
}

Dialect read_edge_list_heading(TextCursor& sample, bool wants_weights, const Dialect* first) {
  constexpr std::array ids{column_type<std::uint64_t>(), column_type<std::uint64_t>()};
  const TableRequest request{.types = ids, .has_comments = true};
  const std::size_t begin = sample.at;
  HeadingReader reader(sample, request, first);
  Dialect dialect = reader.read();
  if (dialect.separator == 0) return dialect;
  const std::span<const SampleRow> rows = reader.rows_of_values();
  dialect.columns = edge_columns(dialect.heading);
  if (first != nullptr && !first->heading.empty() &&
      std::ranges::is_permutation(first->heading, dialect.heading, {}, name_key, name_key)) {
    dialect.columns = edge_columns(first->heading);
    for (std::size_t& column : dialect.columns) {
      if (column < first->heading.size() && first->heading != dialect.heading)
        column = column_called(dialect.heading, {name_key(first->heading[column]).c_str()})
                     .value_or(column);
    }
  }
  if (dialect.columns.size() == 3 && (!wants_weights || !finds_weights(rows, dialect)))
    dialect.columns.pop_back();
  if (rows.empty()) return dialect;
  for (const SampleRow& row : rows) {
    if (dialect.decimal == 0) dialect.decimal = evident_mark(row[dialect.columns.back()]);
  }
  // A line that is typed into a file of tabs may have a space instead.
  const auto is_two_ids = [](const SampleRow& row) {
    return row.cells.size() == 1 ||
           (row.cells.size() == 2 && row[0].find(' ') == std::string_view::npos &&
            row[1].find(' ') == std::string_view::npos);
  };
  const auto is_as_wide = [&](const SampleRow& row) {
    return row.cells.size() == rows.front().cells.size();
  };
  if (dialect.separator == '\t' && sample.at == begin && std::ranges::all_of(rows, is_two_ids)) {
    dialect.separator = Dialect::blanks;
  } else if (dialect.heading.empty() &&
             (dialect.separator == Dialect::blanks ||
              (dialect.separator == '\t' && !std::ranges::all_of(rows, is_as_wide)))) {
    const std::vector<std::string>& cells = rows.front().cells;
    dialect.numbers = static_cast<std::size_t>(std::ranges::find_if_not(cells, looks_like_number) -
                                               cells.begin());
  }
  return dialect;
}

}  // namespace lamellar::detail
