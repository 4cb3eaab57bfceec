#include "lib/io/line_reader.hpp"

#include <algorithm>

#include "tests/harness/property.hpp"
#include "tests/harness/temporary_directory.hpp"

using namespace lamellar::detail;

namespace {

std::string read_in_shares(const std::string& text, std::vector<std::size_t> edges) {
  const TemporaryDirectory directory;
  const auto path = directory.write("text", text);
  edges.insert(edges.end(), {0, text.size()});
  std::ranges::sort(edges);
  std::string lines;
  for (std::size_t i = 1; i < edges.size(); ++i) {
    LineReader reader(path, edges[i - 1], edges[i]);
    while (const auto line = reader.next()) lines.append(*line) += '\n';
  }
  return lines;
}

}  // namespace

TEST_CASE("readers of adjoining shares see each line once") {
  check_property([](bool marked) {
    const auto body = *rc::gen::container<std::string>(rc::gen::element('a', 'b', '\r', '\n'));
    const std::string text = (marked ? "\xef\xbb\xbf" : "") + body;
    const auto edges = *rc::gen::container<std::vector<std::size_t>>(
        rc::gen::inRange<std::size_t>(0, text.size() + 1));
    std::string expected;
    for (std::size_t i = 0; i < body.size(); ++i) {
      if (body.compare(i, 2, "\r\n") != 0) expected += body[i] == '\r' ? '\n' : body[i];
    }
    if (!expected.empty() && !expected.ends_with('\n')) expected += '\n';
    RC_ASSERT(read_in_shares(text, edges) == expected);
  });
}

TEST_CASE("a CRLF that straddles two reads is one line end") {
  for (std::size_t length = 65'532; length <= 65'538; ++length) {
    const std::string line(length, 'x');
    CHECK((read_in_shares(line + "\r\ny", {}) == line + "\ny\n"));
    CHECK((read_in_shares(line + "\r\ny", {1}) == line + "\ny\n"));
  }
}
