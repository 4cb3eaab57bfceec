#include "lib/io/splitter.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/io/text.hpp"

namespace lamellar::detail {

namespace {

bool scan_quotes(std::string_view lines, char separator, bool is_open) noexcept {
  for (std::size_t at = lines.find('"'); at < lines.size(); at = lines.find('"', at + 1)) {
    if (is_open) {
      is_open = lines.substr(at + 1).starts_with('"');
      at += is_open ? 1 : 0;
    } else {
      // Only at the start of a cell does a quote open one.
      const std::size_t before = lines.substr(0, at).find_last_not_of(' ');
      is_open = before > at || lines[before] == separator || is_line_end(lines[before]);
    }
  }
  return is_open;
}

}  // namespace

bool ends_in_quotes(std::string_view lines, const Framing& framing,
                    bool starts_in_quotes) noexcept {
  if (!framing.has_comments || lines.find('"') == std::string_view::npos)
    return scan_quotes(lines, framing.separator, starts_in_quotes);
  bool is_open = starts_in_quotes;
  for (TextCursor cursor{lines}; cursor.has_more();) {
    const std::string_view line = take_line(cursor);
    if (is_open || !starts_comment(line)) is_open = scan_quotes(line, framing.separator, is_open);
  }
  return is_open;
}

bool Splitter::read_more() {
  constexpr std::size_t block = std::size_t{128} << 10;
  if (has_ended_) return false;
  if (const std::span<char> room = memory_.as<char>(); room.size() - tail_ < block) {
    // Moving costs no more than it took to give the bytes that it frees.
    if (const std::size_t kept = tail_ - head_; head_ >= kept && room.size() - kept >= block) {
      std::memmove(room.data(), room.data() + head_, kept);
      head_ = 0;
      tail_ = kept;
    } else {
      memory_.grow(std::max(4 * block, room.size() + room.size() / 2));
    }
  }
  const std::size_t count = read_(memory_.as<char>().subspan(tail_, block));
  tail_ += count;
  has_ended_ = count == 0;
  return !has_ended_;
}

std::string_view Splitter::peek(std::size_t size) {
  while (held().size() < size && read_more()) {
  }
  return held().substr(0, size);
}

void Splitter::skip(std::size_t size) {
  size = peek(size).size();
  head_ += size;
  offset_ += size;
}

std::optional<std::size_t> Splitter::next_line(std::size_t at, std::size_t limit) {
  while (at <= limit) {
    at = std::max(at, find_line_end(held(), at));
    // The byte after a line's end is needed too, to tell CR from CRLF.
    if (at + 1 < held().size() || !read_more()) {
      const std::size_t start = after_line_end(held(), std::min(at, held().size()));
      if (start <= limit) return start;
      break;
    }
  }
  return std::nullopt;
}

void Splitter::skip_line(std::uint64_t end) {
  while (offset_ < end) {
    if (const std::optional<std::size_t> start = next_line(0, usual_chunk)) return skip(*start);
    skip(usual_chunk - 1);
  }
}

std::size_t Splitter::read_ahead(std::size_t at) {
  const std::size_t limit = at + Framing::bytes_shown;
  for (std::size_t line = 0; line < Framing::lines_shown; ++line) {
    const std::optional<std::size_t> start = next_line(at, limit);
    if (!start) return peek(limit).size();
    at = *start;
  }
  return at;
}

bool Splitter::starts_record(const Framing& framing, std::size_t at) {
  if (!framing.starts_record) return true;
  if (offset_ + at >= shown_until_) {
    // One look ahead serves the many short lines before it.
    constexpr std::size_t served = 4096;
    read_ahead(peek(at + served).size());
    shown_until_ = offset_ + at + served;
  }
  return (*framing.starts_record)(held().substr(at));
}

Splitter::Stop Splitter::next_record(const Framing& framing, std::size_t at, bool in_quotes) {
  for (std::size_t scanned = 0;;) {
    const std::optional<std::size_t> start = next_line(at, framing.longest);
    if (!start) return {in_quotes ? scanned : 0, false};
    at = *start;
    if (peek(at + 1).size() == at) return {at, true};
    if (framing.separator != 0) {
      in_quotes = ends_in_quotes(held().substr(scanned, at - scanned), framing, in_quotes);
      scanned = at;
    }
    if (!in_quotes && starts_record(framing, at)) return {at, true};
  }
}

void Splitter::seek_record(const Framing& framing, std::uint64_t end, bool in_quotes) {
  skip_line(end);
  if (in_quotes && offset_ < end) {
    // A record that is too long is reported by the share in which it starts.
    const Stop stop = next_record(framing, 0, true);
    if (stop.is_record) return skip(stop.at);
    offset_ = end;
  }
  while (offset_ < end && !peek(1).empty() && !starts_record(framing, 0)) skip_line(end);
}

std::optional<Splitter::Chunk> Splitter::next(const Framing& framing, std::uint64_t end) {
  const auto refuse = [&framing] {
    throw Error(fmt::format("the {} is longer than the limit of {} MiB", framing.noun,
                            framing.longest >> 20));
  };
  if (has_cut_record_) refuse();
  if (offset_ >= end || peek(1).empty()) return std::nullopt;
  const std::size_t least =
      gives_single_records_ ? 1 : std::min<std::uint64_t>(chunk_size_, end - offset_);
  const Stop stop = next_record(framing, peek(least).size() - 1, false);
  if (!stop.is_record && least != 1) {
    // One by one, until the long record is the first.
    gives_single_records_ = true;
    return next(framing, end);
  }
  if (stop.at == 0) refuse();
  has_cut_record_ = !stop.is_record;
  if (stop.at > chunk_size_) gives_single_records_ = false;
  const std::size_t shown = framing.starts_record ? read_ahead(stop.at) : stop.at;
  const Chunk chunk{held().substr(0, shown), stop.at, offset_};
  skip(stop.at);
  return chunk;
}

}  // namespace lamellar::detail
