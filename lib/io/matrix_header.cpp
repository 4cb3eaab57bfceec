#include "lib/io/matrix_header.hpp"

#include <algorithm>
#include <charconv>
#include <limits>
#include <string>
#include <vector>

#include <fmt/format.h>

#include <lamellar/error.hpp>
#include <lamellar/op.hpp>

#include "lib/io/numbers.hpp"
#include "lib/io/rows.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

using Words = std::vector<std::string>;

/// The first few, in lower case.
Words words_of(std::string_view line) {
  constexpr std::size_t most = 8;
  Words words;
  while (!(line = trimmed(line)).empty() && words.size() < most) {
    words.push_back(lower_case(line.substr(0, line.find_first_of(" \t"))));
    line.remove_prefix(words.back().size());
  }
  return words;
}

template <class Value>
Value choose_word(const Words& banner, std::size_t place, const char* what,
                  std::initializer_list<std::pair<std::string_view, Value>> choices) {
  const std::string word = place < banner.size() ? banner[place] : "";
  std::string known;
  for (const auto& [name, value] : choices) {
    if (name == word) return value;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", name);
  }
  throw Error(
      fmt::format("the banner's {} is {}, and must be one of {}", what, in_quotes(word), known));
}

MatrixHeader parse_banner(const Words& banner) {
  using enum MatrixHeader::Field;
  using enum MatrixHeader::Symmetry;
  choose_word<bool>(banner, 1, "object", {{"matrix", true}});
  MatrixHeader header;
  header.is_array =
      choose_word<bool>(banner, 2, "format", {{"coordinate", false}, {"array", true}});
  header.field = choose_word<MatrixHeader::Field>(banner, 3, "field",
                                                  {{"real", real},
                                                   {"double", real},
                                                   {"integer", integer},
                                                   {"unsigned-integer", integer},
                                                   {"pattern", pattern},
                                                   {"complex", complex}});
  header.symmetry = choose_word<MatrixHeader::Symmetry>(banner, 4, "symmetry",
                                                        {{"general", general},
                                                         {"symmetric", symmetric},
                                                         {"skew-symmetric", skew},
                                                         {"hermitian", symmetric}});
  if (header.is_array && header.field == pattern) throw Error("an array cannot be a pattern");
  return header;
}

/// Fills in the sizes if the line holds them, and nothing else.
bool parse_sizes(std::string_view line, MatrixHeader& header) {
  const Words words = words_of(line);
  if (words.size() != (header.is_array ? 2 : 3)) return false;
  std::array<std::uint64_t, 3> sizes{};
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const auto [end, error] = std::from_chars(word.begin(), word.end(), sizes.at(i));
    if (error != std::errc() || end != word.end()) return false;
  }
  header.rows = sizes[0];
  header.cols = sizes[1];
  header.entries = sizes[2];
  return true;
}

bool is_entry_of(const MatrixHeader& square, const MatrixHeader& line) {
  return !square.is_array && square.field != MatrixHeader::Field::pattern &&
         square.rows == square.cols && std::max(line.rows, line.cols) <= square.rows &&
         std::min(line.rows, line.cols) < square.rows;
}

void check_sizes(MatrixHeader& header) {
  using enum MatrixHeader::Symmetry;
  if (header.symmetry != general && header.rows != header.cols) {
    throw Error(fmt::format("the matrix has a symmetry, but is not square: it is {} by {}",
                            header.rows, header.cols));
  }
  if (!header.is_array) return;
  const Uint128 all = Uint128{header.rows} * header.cols;
  const Uint128 stored = header.symmetry == general     ? all
                         : header.symmetry == symmetric ? (all + header.rows) / 2
                                                        : (all - header.rows) / 2;
  header.entries = static_cast<std::uint64_t>(
      std::min<Uint128>(stored, std::numeric_limits<std::uint64_t>::max()));
}

/// Moves past comments and empty lines, giving each comment's text to `visit` with the cursor at
/// its line.
template <class Visit>
void skip_comments(TextCursor& sample, Visit visit) {
  for (TextCursor ahead = sample; ahead.has_more(); sample = ahead) {
    const std::string_view line = trimmed(take_line(ahead));
    if (!line.empty() && !starts_comment(line)) return;
    visit(trimmed(line, "% \t"));
  }
}

Dialect dialect_for(const MatrixHeader& header, TextCursor entries, bool wants_values) {
  Dialect dialect{
      .separator = Dialect::blanks, .decimal = '.', .has_comments = true, .matrix = header};
  if (!header.is_array) dialect.columns = {0, 1};
  const bool has_value = wants_values && header.field != MatrixHeader::Field::pattern;
  if (has_value) {
    if (header.field == MatrixHeader::Field::complex)
      throw Error("its values are complex, and real ones are needed");
    dialect.columns.push_back(dialect.columns.size());
  }
  skip_comments(entries, [](std::string_view /*comment*/) {});
  const Words first = words_of(take_line(entries));
  // Further numbers after a value would be a part of it, or the next values of an array.
  dialect.numbers = has_value
                        ? dialect.columns.size()
                        : static_cast<std::size_t>(
                              std::ranges::find_if_not(first, looks_like_number) - first.begin());
  return dialect;
}

}  // namespace

std::optional<Dialect> read_matrix_heading(TextCursor& sample, bool wants_values,
                                           const Dialect* first) {
  const TextCursor start = sample;
  const auto line_number = [&] { return count_line_ends(sample.text.substr(0, sample.at)) + 1; };
  std::optional<MatrixHeader> header;
  std::optional<std::size_t> commented_sizes;
  skip_comments(sample, [&](std::string_view comment) {
    if (header) {
      if (parse_sizes(comment, *header)) commented_sizes = sample.at;
    } else if (const Words words = words_of(comment);
               !words.empty() && words[0] == "matrixmarket") {
      header = parse_banner(words);
      static_cast<void>(dialect_for(*header, {}, wants_values));  // refuses at the banner's line
    }
  });
  if (!header) {
    sample = start;
    if (first == nullptr || !first->matrix) return std::nullopt;
    MatrixHeader continued = *first->matrix;
    continued.entries = continued.size_line = 0;
    return dialect_for(continued, sample, wants_values);
  }
  // The Network Repository turns the size line of some files into a comment.
  TextCursor entries = sample;
  const MatrixHeader commented = *header;
  const bool has_sizes = parse_sizes(take_line(entries), *header);
  // Three whole numbers may be its first entry too.
  if (!has_sizes || (commented_sizes && is_entry_of(commented, *header))) {
    *header = commented;
    if (!commented_sizes) {
      throw Error(header->is_array
                      ? "the size line should give the rows and the columns"
                      : "the size line should give the rows, the columns and the entries");
    }
    entries = sample;
    sample.at = *commented_sizes;
  }
  header->size_line = line_number();
  check_sizes(*header);
  sample = entries;
  return dialect_for(*header, entries, wants_values);
}

void check_entry(const MatrixHeader& header, std::uint64_t row, std::uint64_t col) {
  if (row - 1 < header.rows && col - 1 < header.cols) return;
  const bool is_row = row - 1 >= header.rows;
  throw Error(fmt::format("column {}: the index {} is out of range: it must be from 1 to {}",
                          is_row ? 1 : 2, is_row ? row : col, is_row ? header.rows : header.cols));
}

}  // namespace lamellar::detail
