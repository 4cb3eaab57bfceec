#include "lib/io/text_reader.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/error.hpp>
#include <lamellar/team.hpp>

#include "lib/io/compression.hpp"
#include "lib/io/progress.hpp"
#include "lib/io/read_plan.hpp"
#include "lib/io/rows.hpp"
#include "lib/io/sample_table.hpp"
#include "lib/io/shared_file.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

constexpr std::uint64_t end_of_file = std::numeric_limits<std::uint64_t>::max();

std::string at_line(std::string_view path, std::uint64_t line, std::string_view reason) {
  return fmt::format("{}:{}: {}", path, line, reason);
}

struct ReadFault {
  template <class Archive>
  void serialize(Archive& archive) {
    archive(position, rank, line, counts_from_share, path, reason);
  }

  static std::optional<ReadFault> earlier(std::optional<ReadFault> lower,
                                          std::optional<ReadFault> higher) {
    return !higher || (lower && lower->position <= higher->position) ? lower : higher;
  }

  TextPosition position;
  Pe rank = 0;
  std::uint64_t line = 0;
  bool counts_from_share = false;  // the lines of the members before are still to be added
  std::string path;
  std::string reason;
};

/// Whether a quote is open after some lines, for each state before them.
struct QuoteChange {
  static QuoteChange then(QuoteChange first, QuoteChange second) {
    return {second.after(first.after(false)), second.after(first.after(true))};
  }
  [[nodiscard]] bool after(bool is_open) const { return is_open ? if_open : if_closed; }

  bool if_closed = false;
  bool if_open = true;
};

std::pair<std::size_t, std::size_t> count_rows_and_comments(TextCursor lines,
                                                            std::size_t most_rows) {
  std::size_t rows = 0;
  std::size_t comments = 0;
  while (lines.has_more() && rows < most_rows) {
    const std::string_view line = trimmed(take_line(lines), " \t,;|\"");
    if (!line.empty()) ++(starts_comment(line) ? comments : rows);
  }
  return {rows, comments};
}

/// Enough whole lines to tell a dialect by.
std::string_view sample_of(Splitter& splitter, bool has_comments) {
  constexpr std::size_t enough = 32;
  for (std::size_t size = std::size_t{64} << 10;; size *= 4) {
    const std::string_view text = splitter.peek(size);
    if (text.size() < size) return text;
    // The last byte may be half of a CRLF.
    TextCursor lines{text.substr(0, text.substr(0, size - 1).find_last_of("\r\n") + 1)};
    if (lines.text.ends_with('\r') && text[lines.text.size()] == '\n')
      lines.text = text.substr(0, lines.text.size() + 1);
    const auto [rows, comments] = count_rows_and_comments(lines, enough);
    if (!has_comments && comments >= most_sampled_rows) return lines.text;
    // Each of a row's cells takes a string while it is looked at.
    if (rows == enough || (rows >= 2 && size >= longest_row / 16)) return lines.text;
    if (size < longest_row) continue;
    if (rows != 0) return lines.text;
    throw Error(fmt::format("no row ends within the limit of {} MiB", longest_row >> 20));
  }
}

}  // namespace

class TextReader::OpenFile {
 public:
  /// Only a plain file can be opened at an offset.
  OpenFile(const SourceFile& file, std::uint64_t offset)
      : splitter([this](std::span<char> into) { return read(into); }, offset),
        size_(file.size),
        offset_(offset) {
    if (file.kind == SourceFile::Kind::plain) {
      plain_.emplace(file.path);
    } else {
      stream_.emplace(file.path);
    }
  }

  [[nodiscard]] bool is_compressed() const { return stream_ && stream_->is_compressed(); }
  [[nodiscard]] std::uint64_t consumed() const { return stream_ ? stream_->consumed() : offset_; }

  /// Reads what comes before the records, and stays where it is. If it throws, `line` is the
  /// fault's. Gives a dialect with no separator for a file that has no text.
  Dialect read_start(const TextFormat& format, const Dialect* first, std::uint64_t& line) {
    constexpr std::string_view utf8_mark = "\xef\xbb\xbf";
    const std::string_view start = splitter.peek(utf8_mark.size());
    if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff"))
      throw Error("it is UTF-16 text; save it as UTF-8");
    TextCursor sample{{}, start == utf8_mark ? start.size() : 0};
    Dialect dialect;
    if (format.read_heading) sample.text = sample_of(splitter, format.has_comments);
    try {
      if (sample.text.find_first_not_of(" \t\r\n", sample.at) < sample.text.size())
        dialect = format.read_heading(sample, first);
    } catch (...) {
      line = count_line_ends(sample.text.substr(0, sample.at)) + 1;
      throw;
    }
    dialect.start = sample.at;
    dialect.start_line = count_line_ends(sample.text.substr(0, sample.at)) + 1;
    return dialect;
  }

  Splitter splitter;

 private:
  std::size_t read(std::span<char> into) {
    if (stream_) return stream_->read(into);
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): one of the two is open
    const std::size_t count = read_up_to(plain_->fd.get(), std::as_writable_bytes(into), offset_);
    offset_ += count;
    if (count == 0 && offset_ < size_) {
      throw Error(fmt::format(
          "it had {} bytes, but has been cut off or is not the same file on every PE", size_));
    }
    return count;
  }

  std::optional<InputFile> plain_;
  std::optional<Decompressor> stream_;
  const std::uint64_t size_;
  std::uint64_t offset_;
};

/// One member's work in a read. After a fault it goes on with what comes before that in the source,
/// so the first is found whatever the number of members.
class TextReader::Pass {
 public:
  Pass(TextReader& reader, FunctionRef<void(Records&)> parse)
      : reader_(reader),
        team_(reader.team_),
        parse_(parse),
        plan_(plan_read(reader.files_, team_.size, team_.my_rank)),
        dealer_(team_, reader.call_, plan_.helpers),
        progress_(team_, "reading", name_of_source(), own_bytes()) {}

  void run() {
    const bool starts_in_quotes = reader_.format_.read_heading && is_quote_open_before_share();
    for (const std::size_t file : plan_.streams) read_piece({file, {0, end_of_file}}, false);
    dealer_.end_dealing();
    for (const ReadPlan::Piece& piece : plan_.pieces) read_piece(piece, starts_in_quotes);
    if (plan_.helps) help();
    throw_first_fault();
  }

 private:
  /// Where the work is, for a fault's message.
  struct Place {
    TextPosition position;
    std::uint64_t line = 1;
    bool counts_from_share = false;
  };

  [[nodiscard]] std::string name_of_source() const {
    const std::vector<SourceFile>& files = reader_.files_;
    return files.size() == 1 ? files[0].path.string() : fmt::format("{} files", files.size());
  }

  /// 0 if that is not known.
  [[nodiscard]] std::uint64_t own_bytes() const {
    std::uint64_t bytes = 0;
    for (const ReadPlan::Piece& piece : plan_.pieces) bytes += piece.bytes.size();
    for (const std::size_t file : plan_.streams) {
      if (__builtin_add_overflow(bytes, reader_.files_[file].size, &bytes) || bytes == end_of_file)
        return 0;
    }
    return bytes;
  }

  [[nodiscard]] Framing framing_of(const Dialect& dialect) const {
    Framing framing = reader_.format_.framing;
    framing.separator = dialect.separator != Dialect::blanks ? dialect.separator : '\0';
    framing.has_comments = dialect.has_comments;
    return framing;
  }

  /// A file that is open at its start, or null if it need not be read there.
  std::pair<Dialect, std::unique_ptr<OpenFile>> read_start(const ReadPlan::Piece& piece,
                                                           std::uint64_t& line) {
    constexpr std::uint64_t longest_mark = 3;
    const std::optional<FirstFile>& first = reader_.first_;
    if (first && first->index == piece.file) return {first->dialect, nullptr};
    if (!reader_.format_.read_heading && piece.bytes.begin > longest_mark) return {};
    std::unique_ptr<OpenFile> file = reader_.open(piece.file);
    Dialect dialect = file->read_start(reader_.format_, reader_.first_dialect(), line);
    return {std::move(dialect), std::move(file)};
  }

  /// Gives the file, open at the first record of the piece.
  std::unique_ptr<OpenFile> seek(const ReadPlan::Piece& piece, std::unique_ptr<OpenFile> file,
                                 const Dialect& dialect, const Framing& framing, bool in_quotes) {
    if (piece.bytes.begin <= dialect.start) {
      if (!file) file = reader_.open(piece.file);
      file->splitter.skip(dialect.start);
    } else {
      file = std::make_unique<OpenFile>(reader_.files_[piece.file], piece.bytes.begin - 1);
      file->splitter.seek_record(framing, piece.bytes.end, in_quotes);
    }
    return file;
  }

  /// Collective. Only the text before a line can tell whether it begins inside a quoted cell, so a
  /// member whose share ends inside a table first scans its piece of that.
  bool is_quote_open_before_share() {
    QuoteChange change;
    if (!plan_.pieces.empty()) {
      try {
        change = scan_quotes(plan_.pieces.back());
      } catch (const std::exception&) {
        change = {false, false};  // the read will meet the same fault
      }
    }
    return Team(team_).async_exclusive_scan(change, &QuoteChange::then, {}).get().after(false);
  }

  QuoteChange scan_quotes(const ReadPlan::Piece& piece) {
    if (piece.bytes.end == reader_.files_[piece.file].size) return {false, false};
    std::uint64_t line = 0;
    auto [dialect, file] = read_start(piece, line);
    const Framing rows = framing_of(dialect);
    if (rows.separator == 0) return {false, false};
    const Framing lines{.longest = reader_.format_.framing.longest};
    file = seek(piece, std::move(file), dialect, lines, false);
    QuoteChange change{false, piece.bytes.begin > dialect.start};
    while (const auto chunk = file->splitter.next(lines, piece.bytes.end)) {
      const bool agree = change.if_open == change.if_closed;
      change.if_closed = ends_in_quotes(chunk->text, rows, change.if_closed);
      change.if_open = agree ? change.if_closed : ends_in_quotes(chunk->text, rows, change.if_open);
    }
    return change;
  }

  void read_piece(const ReadPlan::Piece& piece, bool in_quotes) {
    Place place{{piece.file, 0}};
    if (dealer_.is_after_fault({piece.file, piece.bytes.begin})) return;
    std::unique_ptr<OpenFile> file;
    try {
      Dialect dialect;
      std::tie(dialect, file) = read_start(piece, place.line);
      const bool is_plain = reader_.files_[piece.file].kind == SourceFile::Kind::plain;
      place = {
          {piece.file, std::max(dialect.start, piece.bytes.begin)}, dialect.start_line, is_plain};
      if (piece.bytes.begin == 0) parse({{}, {}, dialect, place.position, true}, place);
      const Framing framing = framing_of(dialect);
      file = seek(piece, std::move(file), dialect, framing, in_quotes);
      const bool deals = !is_plain && (file->is_compressed() || !reader_.format_.keeps_pipes);
      std::uint64_t shown = piece.bytes.begin;
      while (const auto chunk = next_chunk(*file, framing, piece, place)) {
        if (const std::optional<Pe> helper = deals ? dealer_.take_room() : std::nullopt) {
          dealer_.deal(*helper, {place.position, place.line, dialect, chunk->size,
                                 std::string(chunk->text)});
        } else {
          parse({{chunk->text.substr(0, chunk->size)}, chunk->text, dialect, place.position, false},
                place);
        }
        place.line += count_line_ends(chunk->text.substr(0, chunk->size));
        const std::uint64_t consumed = file->consumed();
        progress_.advance(consumed - std::exchange(shown, consumed));
      }
      lines_read_[piece.file] = place.line - dialect.start_line;
    } catch (...) {
      note_fault(place);
    }
  }

  std::optional<Splitter::Chunk> next_chunk(OpenFile& file, const Framing& framing,
                                            const ReadPlan::Piece& piece, Place& place) {
    place.position.offset = file.splitter.offset();
    if (dealer_.is_after_fault(place.position)) return std::nullopt;
    try {
      return file.splitter.next(framing, piece.bytes.end);
    } catch (...) {
      // A stream fails after all that it has given, and a record that is too long at its start.
      if (const std::string_view held = file.splitter.held(); held.size() < framing.longest)
        place.line += count_line_ends(held);
      throw;
    }
  }

  /// If it throws, `place` is the fault's.
  void parse(Records records, Place& place) {
    if (reader_.format_.read_heading && records.dialect.separator == 0) return;
    try {
      parse_(records);
    } catch (...) {
      place.position.offset += records.cursor.at;
      place.line += count_line_ends(records.cursor.text.substr(0, records.cursor.at));
      throw;
    }
  }

  void help() {
    while (const std::optional<DealtChunk> chunk = dealer_.receive()) {
      if (dealer_.is_after_fault(chunk->position)) continue;
      Place place{chunk->position, chunk->line};
      const std::string_view text = chunk->text;
      try {
        parse({{text.substr(0, chunk->size)}, text, chunk->dialect, chunk->position, false}, place);
      } catch (...) {
        note_fault(place);
      }
    }
  }

  /// Of the exception that is being handled.
  void note_fault(const Place& place) {
    fault_ = ReadFault::earlier(
        fault_,
        ReadFault{place.position, team_.my_rank, place.line, place.counts_from_share,
                  reader_.files_[place.position.file].path, describe(std::current_exception())});
    dealer_.announce_fault(place.position);
  }

  /// Collective.
  void throw_first_fault() {
    std::optional<ReadFault> first =
        all_reduce_now(team_, fault_, &ReadFault::earlier, reader_.call_);
    if (!first) return;
    if (first->counts_from_share) {
      const std::uint64_t before =
          team_.my_rank < first->rank ? lines_read_[first->position.file] : 0;
      first->line += all_reduce_now(team_, before, op::sum, reader_.call_);
    }
    throw Error(at_line(first->path, first->line, first->reason));
  }

  TextReader& reader_;
  TeamState& team_;
  const FunctionRef<void(Records&)> parse_;
  const ReadPlan plan_;
  Dealer dealer_;
  Progress progress_;
  std::map<std::size_t, std::uint64_t> lines_read_;  // by file
  std::optional<ReadFault> fault_;
};

TextReader::TextReader(TeamState& team, Call call, const FileSource& source, TextFormat format)
    : team_(team), call_(call), format_(std::move(format)), files_(list_files(team, call, source)) {
  if (!format_.read_heading) return;
  std::optional<FirstFile> first;
  on_every_member(team, call, [&] {
    if (team.my_rank == 0) first = find_first_file();
  });
  first_ = Team(team).async_broadcast(first, 0).get();
}

TextReader::~TextReader() = default;

std::optional<FirstFile> TextReader::find_first_file() {
  for (std::size_t index = 0; index < files_.size(); ++index) {
    const std::string path = files_[index].path;
    std::uint64_t line = 1;
    try {
      std::unique_ptr<OpenFile> file = open(index);
      Dialect dialect = file->read_start(format_, nullptr, line);
      if (files_[index].kind == SourceFile::Kind::pipe && files_[index].size != 0)
        begun_pipes_[index] = std::move(file);
      if (dialect.separator != 0) return FirstFile{index, path, std::move(dialect)};
    } catch (...) {
      throw Error(at_line(path, line, describe(std::current_exception())));
    }
  }
  return std::nullopt;
}

std::unique_ptr<TextReader::OpenFile> TextReader::open(std::size_t file) {
  if (auto begun = begun_pipes_.extract(file)) return std::move(begun.mapped());
  return std::make_unique<OpenFile>(files_[file], 0);
}

void TextReader::refuse(std::uint64_t line, std::string_view reason) const {
  const std::string path = first_           ? first_->path
                           : files_.empty() ? "the source"
                                            : files_[0].path.string();
  throw Error(at_line(path, line, reason));
}

void TextReader::read(FunctionRef<void(Records&)> parse) { Pass(*this, parse).run(); }

}  // namespace lamellar::detail
