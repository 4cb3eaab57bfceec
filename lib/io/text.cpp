#include "lib/io/text.hpp"

#include <array>
#include <cctype>

namespace lamellar::detail {

std::uint64_t count_line_ends(std::string_view text) noexcept {
  if (text.empty()) return 0;
  std::uint64_t count = is_line_end(text.back()) ? 1 : 0;
  // Sums of one byte, so that the loop takes a whole vector at a time.
  for (constexpr std::size_t stretch = 224; text.size() > 1;) {
    const std::size_t size = std::min(stretch, text.size() - 1);
    std::uint8_t ends = 0;
    for (std::size_t i = 0; i < size; ++i) {
      const auto is = [](char byte, char wanted) { return byte == wanted ? 1U : 0U; };
      ends += is(text[i], '\n') | (is(text[i], '\r') & ~is(text[i + 1], '\n'));
    }
    count += ends;
    text.remove_prefix(size);
  }
  return count;
}

bool starts_comment(std::string_view text) noexcept {
  constexpr std::array errors{"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"};
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return text.starts_with('%') ||
         (text.starts_with('#') &&
          std::ranges::none_of(errors, [&](const char* error) { return text.starts_with(error); }));
}

bool starts_fence(std::string_view text) noexcept {
  constexpr std::string_view fence = "```";
  if (!text.starts_with(fence)) return false;
  const std::string_view language =
      trimmed(text.substr(0, find_line_end(text, 0)).substr(fence.size()));
  return std::ranges::all_of(language, [](char byte) { return std::isalpha(byte & 0xff) != 0; });
}

}  // namespace lamellar::detail
