// A Team's calls on text files.
#include <lamellar/team.hpp>

#include "lib/io/heading.hpp"
#include "lib/io/matrix_market.hpp"
#include "lib/io/records.hpp"
#include "lib/io/replace_file.hpp"
#include "lib/io/rows.hpp"
#include "lib/io/text_reader.hpp"

namespace lamellar {

using detail::Call;
using detail::FunctionRef;
using detail::Records;
using detail::TextReader;

void Team::visit_lines(const FileSource& source, FunctionRef<void(std::string_view)> visit) const {
  TextReader reader(*team_state_, Call::for_each_line, source,
                    {.framing = {.longest = detail::longest_record}, .keeps_pipes = true});
  reader.read([&](Records& records) {
    for (detail::TextCursor ahead = records.cursor; ahead.has_more(); records.cursor.at = ahead.at)
      visit(take_line(ahead));
  });
}

void Team::visit_records(const FileSource& source,
                         FunctionRef<bool(std::string_view)> starts_record,
                         FunctionRef<void(std::string_view)> visit) const {
  TextReader reader(
      *team_state_, Call::for_each_record, source,
      {{.longest = detail::longest_record, .noun = "record", .starts_record = starts_record}});
  reader.read([&](Records& records) {
    parse_records(records.cursor, records.with_following, starts_record, visit);
  });
}

void Team::visit_rows(const FileSource& source, std::span<const detail::ColumnType> types,
                      std::span<const std::string> names, const CsvFormat& format,
                      detail::VisitRow visit) const {
  const detail::TableRequest request{types, names, format};
  on_every_member(*team_state_, Call::for_each_row, [&] { check_request(request); });
  const auto read_heading = [&](detail::TextCursor& sample, const detail::Dialect* first) {
    return read_table_heading(sample, request, first);
  };
  TextReader reader(*team_state_, Call::for_each_row, source,
                    {{.longest = detail::longest_row, .noun = "row"}, read_heading});
  reader.read([&](Records& records) { parse_rows(records.cursor, records.dialect, types, visit); });
}

EdgeFileInfo Team::visit_edges(
    const FileSource& source, bool wants_weights,
    FunctionRef<void(std::uint64_t, std::uint64_t, double)> visit) const {
  return read_edges(*team_state_, source, wants_weights, visit);
}

void Team::write_text(const std::filesystem::path& path, std::string_view text) const {
  replace_text_file(*team_state_, Call::write_text, path,
                    [text](detail::TextSink sink) { sink(text); });
}

}  // namespace lamellar
