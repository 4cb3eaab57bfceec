#pragma once

#include <cstddef>
#include <string_view>

#include <lamellar/detail/support/function_ref.hpp>

#include "lib/io/text.hpp"

namespace lamellar::detail {

/// Above the longest chromosome of wheat.
inline constexpr std::size_t longest_record = std::size_t{1} << 30;

/// Calls `visit` for each record of a chunk, with the cursor at its start. `with_following` is the
/// cursor's text and what comes after it. Empty lines before a file's first record are left out.
inline void parse_records(TextCursor& cursor, std::string_view with_following,
                          FunctionRef<bool(std::string_view)> starts_record,
                          FunctionRef<void(std::string_view)> visit) {
  for (TextCursor ahead = cursor; cursor.has_more(); cursor = ahead) {
    do {
      take_line(ahead);
    } while (ahead.has_more() && !starts_record(with_following.substr(ahead.at)));
    const std::string_view record = cursor.text.substr(cursor.at, ahead.at - cursor.at);
    if (record.find_first_not_of(" \t\r\n") < record.size() ||
        starts_record(with_following.substr(cursor.at)))
      visit(record);
  }
}

}  // namespace lamellar::detail
