#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include <lamellar/detail/memory/pages.hpp>
#include <lamellar/detail/support/function_ref.hpp>

namespace lamellar::detail {

/// Which lines of a text begin a record. With neither a separator nor a predicate, all do.
struct Framing {
  /// What `starts_record` is sure to be shown, unless the text ends: that many lines or bytes,
  /// whichever is less.
  static constexpr std::size_t lines_shown = 8;
  static constexpr std::size_t bytes_shown = std::size_t{32} << 20;

  std::size_t longest = 0;  ///< The limit on a record, in bytes.
  const char* noun = "line";
  char separator = 0;         ///< Between cells, which may hold line ends if they are quoted.
  bool has_comments = false;  ///< In which a quote opens nothing.
  std::optional<FunctionRef<bool(std::string_view)>> starts_record{};
};

/// Whether a quoted cell is open after some whole lines.
bool ends_in_quotes(std::string_view lines, const Framing& framing, bool starts_in_quotes) noexcept;

/// Cuts a stream of text into chunks of whole records, in memory that follows the longest of them.
/// A record belongs to the share of the bytes in which it starts, so splitters of adjoining shares
/// give each once.
class Splitter {
 public:
  /// Gives the bytes that it has read, and 0 only at the end.
  using Read = std::function<std::size_t(std::span<char>)>;

  static constexpr std::size_t usual_chunk = std::size_t{256} << 10;

  struct Chunk {
    std::string_view text;  ///< The records, and then what `starts_record` must be shown.
    std::size_t size;       ///< Of the records.
    std::uint64_t offset;
  };

  /// The stream begins at that offset of its file.
  Splitter(Read read, std::uint64_t offset, std::size_t chunk_size = usual_chunk)
      : read_(std::move(read)), chunk_size_(chunk_size), offset_(offset) {}

  [[nodiscard]] std::uint64_t offset() const noexcept { return offset_; }
  /// What has been read and not given.
  [[nodiscard]] std::string_view held() const noexcept {
    return {memory_.as<char>().data() + head_, tail_ - head_};
  }

  /// That many bytes, unless the stream ends first. Any text is valid until the next call.
  std::string_view peek(std::size_t size);
  void skip(std::size_t size);

  /// For a stream that begins one byte before its share. Goes to the first record that starts in
  /// the share, or to its end. `in_quotes` holds for the share's first line.
  void seek_record(const Framing& framing, std::uint64_t end, bool in_quotes);

  /// Some records that start before `end`, or none if all have been given. Throws Error at one that
  /// is over the limit, unless it has an open quote: then a chunk that ends inside that comes
  /// first.
  std::optional<Chunk> next(const Framing& framing, std::uint64_t end);

 private:
  /// Where a search has stopped, from the first byte held.
  struct Stop {
    std::size_t at;
    bool is_record;
  };

  bool read_more();
  void skip_line(std::uint64_t end);
  /// The first line that starts after `at`, or the stream's end. None if that is past `limit`.
  std::optional<std::size_t> next_line(std::size_t at, std::size_t limit);
  std::size_t read_ahead(std::size_t at);
  bool starts_record(const Framing& framing, std::size_t at);
  /// Looks for the first record after `at`.
  Stop next_record(const Framing& framing, std::size_t at, bool in_quotes);

  Read read_;
  const std::size_t chunk_size_;
  Pages memory_;
  std::size_t head_ = 0;
  std::size_t tail_ = 0;
  std::uint64_t offset_;           // of the head
  std::uint64_t shown_until_ = 0;  // lines that start before this offset have enough after them
  bool has_ended_ = false;
  bool has_cut_record_ = false;
  bool gives_single_records_ = false;
};

}  // namespace lamellar::detail
