#include "lib/io/heading.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>
#include <tuple>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/io/numbers.hpp"
#include "lib/io/sample_table.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

using Columns = std::vector<std::size_t>;
using Names = std::span<const std::string>;

/// In the order that settles a tie: a comma inside a cell is likelier than a tab.
constexpr std::array usual_separators{'\t', ';', ',', '|', Dialect::blanks};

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
      if (first_ != nullptr && std::ranges::all_of(request_.types, &ColumnType::is_optional) &&
          table_of_first().rows.empty())
        return *first_;  // it may have rows of missing values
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

  static bool is_padded(const SampleRow& row) {
    const auto is_spaced = [](const std::string& cell) { return cell.starts_with(' '); };
    return row.cells.size() > 1 && std::ranges::all_of(row.cells | std::views::drop(1), is_spaced);
  }

  [[nodiscard]] Dialect dialect_of(const SampleTable& table, std::size_t first_row,
                                   Columns columns) const {
    Dialect dialect{.separator = table.separator,
                    .decimal = request_.format.decimal.value_or(0),
                    .has_comments = request_.has_comments,
                    .skips_fences = table.width > 1,
                    .is_padded = is_padded(table.rows[table.top()]),
                    .columns = std::move(columns)};
    for (const SampleRow& row : std::span(table.rows).subspan(first_row)) {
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
    dialect.titles = row - std::min(row, table.top());
    sample_.at = table.rows[row].end;
    return dialect;
  }

  /// Whether that row of a later file is at its top, or is the first file's heading under as many
  /// titles as there.
  [[nodiscard]] bool may_be_later_heading(const SampleTable& table, std::size_t row) const {
    if (row <= table.top()) return true;
    for (std::size_t above = table.top(); above < row; ++above) {
      if (!is_set_apart(table.rows[above], table.rows[above + 1], table.rows[row])) return false;
    }
    return row - table.top() == first_->titles &&
           std::ranges::is_permutation(table.rows[row].cells, first_->heading, {}, name_key,
                                       name_key);
  }

  /// A title may fill several cells, if they are fewer than the heading's or a gap follows.
  static bool is_set_apart(const SampleRow& title, const SampleRow& next,
                           const SampleRow& heading) {
    return title.filled() < heading.filled() || title.end != next.begin;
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
      if (first_ != nullptr && best == &table && !may_be_later_heading(table, best_row))
        best = nullptr;
    }
    if (best == nullptr) return std::nullopt;
    if (!are_distinct(best->rows[best_row], best_columns)) return std::nullopt;
    return under_heading(*best, best_row, std::move(best_columns));
  }

  /// Throws Error instead of giving false, if the names are the program's.
  bool are_distinct(const SampleRow& heading, const Columns& columns) {
    const auto repeated = std::ranges::find_if(columns, [&](std::size_t column) {
      return std::ranges::count(columns, column) != 1 ||
             std::ranges::count(heading.cells, bare_name(heading.cells[column]), bare_name) != 1;
    });
    if (repeated == columns.end() || request_.names.empty()) return repeated == columns.end();
    sample_.at = heading.begin;
    throw Error(fmt::format("the name {} fits more than one column, or is asked for twice",
                            in_quotes(heading[*repeated])));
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
      if (type.is_optional && (row[i].empty() || row[i] == "NA")) continue;
      if (i >= row.cells.size() || (type.is_number() && !looks_like_number(row[i]))) return false;
    }
    return true;
  }

  [[nodiscard]] const SampleTable& likeliest_table() const {
    const bool wants_text = !std::ranges::all_of(request_.types, &ColumnType::is_number);
    return *std::ranges::max_element(tables_, {}, [&](const SampleTable& table) {
      if (table.separator == Dialect::blanks && wants_text)
        return std::tuple(std::ptrdiff_t{-1}, std::size_t{0});
      const auto counts = [this](const SampleRow& row) { return !row.is_fence && fits(row); };
      return std::tuple(std::ranges::count_if(table.rows, counts), evenness(table));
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

  static bool is_title_over(const SampleRow& row, const SampleRow& next, const Columns& numeric) {
    return is_set_apart(row, next, next) && is_in_words(next, numeric) &&
           std::ranges::none_of(next.cells, looks_like_number);
  }

  [[nodiscard]] bool has_own_heading() const {
    const SampleTable& table = likeliest_table();
    return std::ranges::none_of(table.rows[table.top()].cells, looks_like_number);
  }

  /// Whether a later file's row has a number where the first file's heading has none, and repeats
  /// none of its words.
  [[nodiscard]] bool has_values_under_first_heading(const SampleRow& row,
                                                    const Columns& numeric) const {
    if (first_ == nullptr) return false;
    const std::vector<std::string>& heading = first_->heading;
    for (std::size_t column = 0; column < heading.size(); ++column) {
      const std::string key = name_key(heading[column]);
      if (!key.empty() && !looks_like_number(heading[column]) && key == name_key(row[column]))
        return false;
    }
    return std::ranges::any_of(numeric, [&](std::size_t column) {
      return column < heading.size() && looks_like_number(row[column]) &&
             !looks_like_number(heading[column]);
    });
  }

  Dialect by_position() {
    const SampleTable& table = likeliest_table();
    Columns columns = first_columns(request_.types.size());
    if (request_.format.heading == false) return dialect_of(table, 0, std::move(columns));
    const Columns numeric = numeric_columns(table);
    const bool has_heading = request_.format.heading == true &&
                             !has_values_under_first_heading(table.rows[table.top()], numeric);
    const bool is_top_in_words = is_in_words(table.rows[table.top()], numeric);
    if (request_.format.heading == true && !is_top_in_words && table.top() != 0) {
      // NumPy's heading is a comment, and that of pandas may name one column of two.
      const SampleRow& above = table.rows[table.top() - 1];
      if (above.cells.size() == table.width && (above.is_comment || above[0].empty()) &&
          !has_values_under_first_heading(above, numeric))
        return under_heading(table, table.top() - 1, std::move(columns));
    }
    if (has_heading || is_top_in_words) {
      std::size_t row = table.top();
      while (!has_heading && row + 1 < table.rows.size() &&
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
};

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

}  // namespace lamellar::detail
