#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "lib/support/strings.hpp"

// Lines, each of which ends with LF, CRLF or CR.
namespace lamellar::detail {

/// A parser's place. When it throws, `at` is where the fault is.
struct TextCursor {
  [[nodiscard]] bool has_more() const noexcept { return at < text.size(); }

  std::string_view text;
  std::size_t at = 0;
};

constexpr bool is_line_end(char byte) noexcept { return byte == '\n' || byte == '\r'; }

/// The first CR or LF from `at`, or the text's size.
inline std::size_t find_line_end(std::string_view text, std::size_t at) noexcept {
  // In short stretches, as a file may have none of one kind.
  for (constexpr std::size_t stretch = 512; at < text.size(); at += stretch) {
    const std::string_view some = text.substr(at, stretch);
    const std::size_t lf = some.find('\n');
    const std::size_t end = std::min(lf, some.substr(0, lf).find('\r'));
    if (end != std::string_view::npos) return at + end;
  }
  return text.size();
}

/// The start of the line after one that ends at `end`.
inline std::size_t after_line_end(std::string_view text, std::size_t end) noexcept {
  if (end == text.size()) return end;
  return end + (text[end] == '\r' && end + 1 < text.size() && text[end + 1] == '\n' ? 2 : 1);
}

/// Gives the line at the cursor without its end, and moves past it.
inline std::string_view take_line(TextCursor& cursor) noexcept {
  const std::size_t begin = cursor.at;
  const std::size_t end = find_line_end(cursor.text, begin);
  cursor.at = after_line_end(cursor.text, end);
  return cursor.text.substr(begin, end - begin);
}

std::uint64_t count_line_ends(std::string_view text) noexcept;

/// Whether the line that a text begins with is a comment. A spreadsheet's error, such as #N/A, is a
/// lost value instead.
bool starts_comment(std::string_view text) noexcept;

/// Whether that line is a fence of Markdown: three backticks, and perhaps the name of a language.
bool starts_fence(std::string_view text) noexcept;

}  // namespace lamellar::detail
