#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "lib/io/splitter.hpp"
#include "lib/io/text.hpp"

/// A splitter of a text from an offset, which gets it that many bytes at a time.
inline lamellar::detail::Splitter splitter_of(std::string_view text, std::size_t offset,
                                              std::size_t step) {
  const auto read = [rest = text.substr(offset), step](std::span<char> into) mutable {
    const std::size_t count = rest.copy(into.data(), std::min(into.size(), step));
    rest.remove_prefix(count);
    return count;
  };
  return {read, offset, step};
}

/// The chunks that the splitters of adjoining shares give, in order.
inline std::vector<std::string> split_text(std::string_view text,
                                           const lamellar::detail::Framing& framing,
                                           std::vector<std::size_t> cuts, std::size_t step) {
  using namespace lamellar::detail;
  cuts.insert(cuts.end(), {0, text.size()});
  std::ranges::sort(cuts);
  std::vector<std::string> chunks;
  for (std::size_t i = 1; i < cuts.size(); ++i) {
    const std::size_t begin = cuts[i - 1];
    Splitter splitter = splitter_of(text, begin - (begin != 0 ? 1 : 0), step);
    if (begin != 0) {
      const std::string_view before = text.substr(0, find_line_end(text, begin - 1));
      splitter.seek_record(framing, cuts[i],
                           framing.separator != 0 && ends_in_quotes(before, framing, false));
    }
    while (const auto chunk = splitter.next(framing, cuts[i]))
      chunks.emplace_back(chunk->text.substr(0, chunk->size));
  }
  return chunks;
}
