#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/io/dealer.hpp"
#include "lib/io/source_files.hpp"
#include "lib/io/splitter.hpp"
#include "lib/io/text.hpp"

namespace lamellar::detail {

/// A kind of text file.
struct TextFormat {
  Framing framing;  ///< But for the separator, which each file's dialect gives.
  /// Reads the first lines of a file, and leaves the cursor at its first record. It also gets the
  /// dialect of the source's first file, if this is a later one. Empty where files have no heading.
  std::function<Dialect(TextCursor&, const Dialect*)> read_heading{};
  /// Whether the first member keeps all of a pipe that is not compressed.
  bool keeps_pipes = false;
  bool has_comments = false;
};

/// Some whole records of one file.
struct Records {
  TextCursor cursor;
  std::string_view with_following;  ///< The same text, and what `starts_record` must be shown.
  const Dialect& dialect;
  TextPosition position;
  bool begins_file;  ///< Each file has one such call, even if it has no records.
};

/// The first file of a source that has any text.
struct FirstFile {
  template <class Archive>
  void serialize(Archive& archive) {
    archive(index, path, dialect);
  }

  std::size_t index = 0;
  std::string path;
  Dialect dialect;
};

/// Gives each record of a source to one member of a team. Whatever goes wrong, every member throws
/// the same Error, for the fault that comes first in the source.
class TextReader {
 public:
  /// Collective. Lists the files, and reads the heading of the first.
  TextReader(TeamState& team, Call call, const FileSource& source, TextFormat format);
  TextReader(const TextReader&) = delete;
  TextReader& operator=(const TextReader&) = delete;
  ~TextReader();

  /// Of the first file, if the format has headings and there is such a file.
  [[nodiscard]] const Dialect* first_dialect() const { return first_ ? &first_->dialect : nullptr; }
  /// Throws Error about a line of that file.
  [[noreturn]] void refuse(std::uint64_t line, std::string_view reason) const;

  /// Collective, and only once. `parse` runs on the calling thread.
  void read(FunctionRef<void(Records&)> parse);

 private:
  class OpenFile;
  class Pass;

  std::optional<FirstFile> find_first_file();
  /// From its start.
  std::unique_ptr<OpenFile> open(std::size_t file);

  TeamState& team_;
  const Call call_;
  const TextFormat format_;
  const std::vector<SourceFile> files_;
  std::map<std::size_t, std::unique_ptr<OpenFile>> begun_pipes_;
  std::optional<FirstFile> first_;
};

}  // namespace lamellar::detail
