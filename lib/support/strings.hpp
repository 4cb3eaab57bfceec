#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace lamellar::detail {

inline constexpr std::string_view white_space = " \t\r\n";

/// Without any of those characters at its ends.
inline std::string_view trimmed(std::string_view text, std::string_view dropped = " \t") noexcept {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(dropped)));
  return text.substr(0, text.find_last_not_of(dropped) + 1);
}

/// Not by std::tolower, which follows the program's locale.
inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

}  // namespace lamellar::detail
