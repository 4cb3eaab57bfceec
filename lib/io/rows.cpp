#include "lib/io/rows.hpp"

#include <algorithm>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/io/numbers.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

/// Walks the cells of rows.
class CellScanner {
 public:
  CellScanner(const TextCursor& cursor, char separator) noexcept
      : text_(cursor.text),
        at_(cursor.at),
        separator_(separator),
        other_separator_(separator == Dialect::blanks ? '\t' : separator) {}

  [[nodiscard]] std::size_t at() const noexcept { return at_; }

  void begin_row() noexcept {
    if (separator_ == Dialect::blanks) skip_padding();
  }

  /// Takes a cell that is a number in its plainest form, and gives its text; else nothing.
  std::string_view take_number(NumberParser parse, NumberBytes& number) noexcept {
    const char* const first = text_.data() + at_;
    const char* const end = parse(first, text_.data() + text_.size(), number);
    if (end == nullptr || !ends_cell(static_cast<std::size_t>(end - text_.data()))) return {};
    at_ += static_cast<std::size_t>(end - first);
    return {first, end};
  }

  /// The text is in `scratch` if it has doubled quotes.
  std::string_view take_text(std::string& scratch, bool is_padded = false) {
    std::size_t begin = at_;
    while (at_ < text_.size() && text_[at_] == ' ') ++at_;
    if (is_padded) begin = at_;
    if (at_ < text_.size() && text_[at_] == '"') return take_quoted(scratch);
    while (!ends_cell(at_)) ++at_;
    return text_.substr(begin, at_ - begin);
  }

  /// Moves past what ends a cell. False if that ends the row.
  bool next_cell() noexcept {
    if (separator_ == Dialect::blanks) skip_padding();
    if (at_ == text_.size() || is_line_end(text_[at_])) {
      at_ = after_line_end(text_, at_);
      return false;
    }
    if (separator_ != Dialect::blanks) ++at_;
    return true;
  }

 private:
  [[nodiscard]] bool ends_cell(std::size_t at) const noexcept {
    if (at == text_.size()) return true;
    const char byte = text_[at];
    return byte == separator_ || byte == other_separator_ || is_line_end(byte);
  }

  void skip_padding() noexcept {
    while (at_ < text_.size() && (text_[at_] == ' ' || text_[at_] == '\t')) ++at_;
  }

  std::string_view take_quoted(std::string& scratch) {
    const std::size_t begin = ++at_;
    scratch.clear();
    std::size_t close = text_.find('"', at_);
    for (; close < text_.size() && text_.substr(close + 1).starts_with('"');
         close = text_.find('"', at_)) {
      scratch += text_.substr(at_, close + 1 - at_);
      at_ = close + 2;
    }
    const std::string_view inside = text_.substr(begin, close - begin);
    if (close >= text_.size() ||
        (separator_ == Dialect::blanks && find_line_end(inside, 0) != inside.size())) {
      throw Error(inside.size() < longest_row / 2
                      ? "its quote is not closed"
                      : fmt::format("its quote is not closed within a row's limit of {} MiB",
                                    longest_row >> 20));
    }
    if (!scratch.empty()) scratch += text_.substr(at_, close - at_);
    for (at_ = close + 1; !ends_cell(at_); ++at_) {
      if (text_[at_] != ' ')
        throw Error("its quote is not closed, or a quote inside it is not doubled");
    }
    return scratch.empty() ? inside : scratch;
  }

  const std::string_view text_;
  std::size_t at_;
  const char separator_;
  const char other_separator_;
};

class RowParser {
 public:
  RowParser(TextCursor& cursor, const Dialect& dialect, std::span<const ColumnType> types)
      : cursor_(cursor),
        dialect_(dialect),
        mark_{dialect.decimal, dialect.separator == ';' ? ',' : '.'},
        cells_(dialect.columns.size()) {
    const bool reads_points = (mark_.known != 0 ? mark_.known : mark_.usual) == '.';
    for (std::size_t i = 0; i < cells_.size(); ++i) {
      ColumnType type = types[i];
      type.is_optional |= dialect.is_last_optional && i + 1 == cells_.size();
      const bool is_plain =
          type.is_number() && (reads_points || type.kind != ColumnType::Kind::real);
      wanted_.push_back(
          {dialect.columns[i], type, is_plain ? parser_for(type) : nullptr, &cells_[i], {}});
    }
    std::ranges::sort(wanted_, {}, &Wanted::column);
  }

  void run(VisitRow visit) {
    while (cursor_.has_more()) {
      if (!is_digit(cursor_.text[cursor_.at]) && is_remark(cursor_.text.substr(cursor_.at))) {
        take_line(cursor_);
        continue;
      }
      CellScanner scanner(cursor_, dialect_.separator);
      if (read_row(scanner)) visit(cells_);
      cursor_.at = scanner.at();
    }
  }

 private:
  struct Wanted {
    std::size_t column;
    ColumnType type;
    NumberParser parse;  // null where only `parse_number` will do
    Cell* cell;
    std::string scratch;
  };

  /// What has been seen of a row.
  struct Counts {
    std::size_t cells = 0;
    std::size_t filled = 0;   // the cells up to the last that is not empty
    std::size_t numbers = 0;  // at its start
    std::size_t taken = 0;    // of those that are wanted
    bool lacks_one = false;
  };

  static bool is_digit(char byte) noexcept { return byte >= '0' && byte <= '9'; }

  [[nodiscard]] bool is_remark(std::string_view text) const {
    return (dialect_.has_comments && starts_comment(text)) ||
           (dialect_.skips_fences && starts_fence(text));
  }

  /// Whether a row of empty cells, which has been scanned, holds values that are all missing. A
  /// spreadsheet pads with such rows too, so they are only taken where they can be given.
  [[nodiscard]] bool is_of_missing_values(const CellScanner& scanner, const Counts& counts) const {
    const std::string_view row = cursor_.text.substr(cursor_.at, scanner.at() - cursor_.at);
    return (counts.cells > 1 || row.find('"') != std::string_view::npos) &&
           std::ranges::all_of(wanted_, &ColumnType::is_optional, &Wanted::type);
  }

  /// False for a row that is skipped.
  bool read_row(CellScanner& scanner) {
    Counts counts;
    scanner.begin_row();
    do {
      const bool is_wanted =
          counts.taken < wanted_.size() && wanted_[counts.taken].column == counts.cells;
      Wanted* const wanted = is_wanted ? &wanted_[counts.taken++] : nullptr;
      const bool may_be_plain = wanted != nullptr && wanted->parse != nullptr;
      if (may_be_plain)
        wanted->cell->text = scanner.take_number(wanted->parse, wanted->cell->number);
      if (may_be_plain && !wanted->cell->text.empty()) {
        counts.numbers += counts.numbers == counts.cells ? 1 : 0;
        counts.filled = counts.cells + 1;
      } else {
        read_any_cell(scanner, wanted, counts);
      }
      ++counts.cells;
    } while (scanner.next_cell());
    if (counts.filled == 0 && !is_of_missing_values(scanner, counts)) return false;
    if (counts.lacks_one || counts.taken != wanted_.size()) check_absent_cells(counts);
    if (!dialect_.heading.empty() && counts.filled > dialect_.heading.size()) {
      fail(
          counts.filled - 1,
          fmt::format("the heading ends at column {}; a cell that holds the separator needs quotes",
                      dialect_.heading.size()));
    }
    if (dialect_.numbers != 0 && counts.numbers != dialect_.numbers) {
      fail(std::min(counts.numbers, dialect_.numbers),
           fmt::format("this line has {} numbers, and the first has {}; an adjacency list, such as "
                       "METIS takes, is not a list of edges or entries",
                       counts.numbers, dialect_.numbers));
    }
    return true;
  }

  void read_any_cell(CellScanner& scanner, Wanted* wanted, Counts& counts) {
    const std::size_t begin = scanner.at();
    try {
      const std::string_view text =
          scanner.take_text(wanted != nullptr ? wanted->scratch : scratch_, dialect_.is_padded);
      const std::string_view bare = trimmed(text);
      if (!bare.empty()) counts.filled = counts.cells + 1;
      if (dialect_.numbers != 0 && counts.numbers == counts.cells && looks_like_number(bare))
        ++counts.numbers;
      if (wanted == nullptr) return;
      wanted->cell->text = wanted->type.is_number() ? bare : text;
      if (!wanted->type.is_number()) return;
      if (bare == "NA" && wanted->type.is_optional) wanted->cell->text = {};  // as R writes it
      if (!wanted->cell->text.empty())
        return parse_number(bare, wanted->type, mark_, wanted->cell->number);
      counts.lacks_one |= !wanted->type.is_optional;
    } catch (const Error& error) {
      cursor_.at = begin;
      fail(counts.cells, error.what());
    }
  }

  void check_absent_cells(const Counts& counts) {
    for (const Wanted& wanted : wanted_) {
      const bool is_past_end = wanted.column >= counts.cells;
      if (is_past_end) wanted.cell->text = {};
      if (wanted.type.is_optional) continue;
      if (is_past_end) fail(wanted.column, fmt::format("the row ends at column {}", counts.cells));
      if (wanted.type.is_number() && wanted.cell->text.empty())
        fail(wanted.column, "the cell is empty, and a number is needed");
    }
  }

  [[noreturn]] void fail(std::size_t column, std::string_view reason) const {
    const bool has_name = column < dialect_.heading.size();
    throw Error(fmt::format("column {}{}: {}", column + 1,
                            has_name ? " (" + in_quotes(dialect_.heading[column]) + ")" : "",
                            reason));
  }

  TextCursor& cursor_;
  const Dialect& dialect_;
  const DecimalMark mark_;
  std::vector<Cell> cells_;
  std::vector<Wanted> wanted_;  // by column
  std::string scratch_;
};

}  // namespace

std::vector<std::string> take_cells(TextCursor& cursor, char separator) {
  std::vector<std::string> cells;
  std::string scratch;
  CellScanner scanner(cursor, separator);
  scanner.begin_row();
  do {
    cells.emplace_back(scanner.take_text(scratch));
  } while (scanner.next_cell());
  cursor.at = scanner.at();
  return cells;
}

void parse_rows(TextCursor& cursor, const Dialect& dialect, std::span<const ColumnType> types,
                VisitRow visit) {
  RowParser(cursor, dialect, types).run(visit);
}

}  // namespace lamellar::detail
