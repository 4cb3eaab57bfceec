#include "lib/io/line_reader.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <lamellar/error.hpp>

namespace lamellar::detail {

LineReader::LineReader(const std::filesystem::path& path, std::uint64_t begin, std::uint64_t end)
    : name_(path.string()),
      file_(checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), "read " + name_)),
      end_(end) {
  if (begin == 0) {
    check_start();
    return;
  }
  // The line that holds the byte before the share is the previous reader's.
  offset_ = begin - 1;
  checked(lseek(file_.get(), static_cast<off_t>(offset_), SEEK_SET), "read " + name_);
  scan_line(Keep::nothing);
}

void LineReader::check_start() {
  constexpr std::string_view utf8_mark = "\xef\xbb\xbf";
  while (buffer_.size() < utf8_mark.size() && read_more()) {
  }
  if (buffer_.starts_with("\xff\xfe") || buffer_.starts_with("\xfe\xff")) {
    throw Error(name_ + " is UTF-16 text; save it as UTF-8");
  }
  if (buffer_.starts_with("\x1f\x8b")) throw Error(name_ + " is compressed; unpack it with gunzip");
  if (!buffer_.starts_with(utf8_mark) || end_ == 0) return;
  // The first line starts with the mark, however short this share is.
  at_ = utf8_mark.size();
  end_ = std::max<std::uint64_t>(end_, at_ + 1);
}

std::optional<std::string_view> LineReader::next() {
  return offset_ + at_ < end_ ? scan_line(Keep::line) : std::nullopt;
}

std::optional<std::string_view> LineReader::scan_line(Keep keep) {
  const auto is_line_end = [](char byte) { return byte == '\n' || byte == '\r'; };
  std::size_t length = 0;
  for (;;) {
    const std::string_view rest = std::string_view(buffer_).substr(at_ + length);
    length += static_cast<std::size_t>(std::ranges::find_if(rest, is_line_end) - rest.begin());
    if (keep == Keep::nothing) at_ += std::exchange(length, 0);
    // The byte after a line end is needed too, to tell CR from CRLF.
    if (at_ + length + 1 < buffer_.size()) break;
    if ((keep == Keep::nothing && offset_ + at_ >= end_) || !read_more()) break;
  }
  const std::string_view rest = std::string_view(buffer_).substr(at_);
  if (rest.empty()) return std::nullopt;
  at_ += std::min(rest.size(), length + (rest.substr(length).starts_with("\r\n") ? 2 : 1));
  return rest.substr(0, length);
}

bool LineReader::read_more() {
  constexpr std::size_t block_size = std::size_t{64} << 10;
  buffer_.erase(0, at_);
  offset_ += std::exchange(at_, 0);
  const std::size_t kept = buffer_.size();
  buffer_.resize(kept + block_size);
  const ssize_t count = TEMP_FAILURE_RETRY(read(file_.get(), &buffer_[kept], block_size));
  buffer_.resize(kept + static_cast<std::size_t>(checked(count, "read " + name_)));
  return count != 0;
}

}  // namespace lamellar::detail
