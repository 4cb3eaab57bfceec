#include <numeric>

#include <lamellar/error.hpp>

#include "lib/io/read_plan.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/harness/property.hpp"
#include "tests/harness/split_text.hpp"

using namespace lamellar::detail;

namespace {

using Texts = std::vector<std::string>;

std::string text_of(std::string_view letters) {
  return *rc::gen::resize(
      12, rc::gen::container<std::string>(rc::gen::elementOf(std::string(letters))));
}

/// With a cut at each byte in turn, every chunk is some whole records, and they make up the text.
void check_every_cut(const Texts& records, const Framing& framing) {
  const std::string text = std::accumulate(records.begin(), records.end(), std::string());
  const auto step = *rc::gen::inRange<std::size_t>(1, 40);
  const auto other_cut = *rc::gen::inRange<std::size_t>(0, text.size() + 1);
  for (std::size_t cut = 0; cut <= text.size(); ++cut) {
    auto record = records.begin();
    for (const std::string& chunk : split_text(text, framing, {cut, other_cut}, step)) {
      std::string expected;
      while (expected.size() < chunk.size() && record != records.end()) expected += *record++;
      RC_ASSERT(chunk == expected);
    }
    RC_ASSERT(record == records.end());
  }
}

template <class Make>
Texts some_records(Make make) {
  const std::string end = *rc::gen::element<std::string>("\n", "\r\n", "\r");
  Texts records(*rc::gen::inRange<std::size_t>(1, 5));
  for (std::string& record : records) record = make(end) + end;
  if (records.back() != end && *rc::gen::arbitrary<bool>())
    records.back().resize(records.back().size() - end.size());
  return records;
}

std::vector<ReadPlan> plans_for(const std::vector<SourceFile>& files, std::size_t members) {
  std::vector<ReadPlan> plans;
  for (lamellar::Pe rank = 0; rank < members; ++rank)
    plans.push_back(plan_read(files, members, rank));
  return plans;
}

}  // namespace

TEST_CASE("lines that are cut at every byte arrive once") {
  check_property([] {
    check_every_cut(some_records([](const std::string&) { return text_of("a\""); }),
                    {.longest = 99});
  });
}

TEST_CASE("CSV that is cut at every byte arrives once") {
  check_property([] {
    const auto cell = [] {
      if (*rc::gen::arbitrary<bool>()) return 'a' + text_of("a\" ");
      std::string quoted = "\"";
      for (const char byte : text_of("a,\"\r\n")) quoted.append(byte == '"' ? 2 : 1, byte);
      return quoted + '"';
    };
    check_every_cut(some_records([&](const std::string&) { return cell() + ',' + cell(); }),
                    {.longest = 999, .separator = ','});
  });
}

TEST_CASE("FASTQ that is cut at every byte arrives once") {
  const auto starts_record = [](std::string_view text) {
    TextCursor cursor{text};
    take_line(cursor);
    take_line(cursor);
    return text.starts_with('@') && text.substr(cursor.at).starts_with('+');
  };
  check_property([&] {
    const auto record = [](const std::string& end) {
      const std::string qualities = '@' + text_of("@+I");
      return '@' + text_of("@r") + end + std::string(qualities.size(), 'A') + end + '+' + end +
             qualities;
    };
    check_every_cut(some_records(record), {.longest = 999, .starts_record = starts_record});
  });
}

TEST_CASE("the limit on a record is exact, and those before it are given") {
  const std::string text = "a\nb\n" + std::string(99, 'c') + "\nd\n" + std::string(100, 'e') + '\n';
  for (const std::size_t step : {1, 7, 64, 500}) {
    Splitter splitter = splitter_of(text, 0, step);
    std::string given;
    const auto read_all = [&] {
      while (const auto chunk = splitter.next({.longest = 100}, text.size())) given += chunk->text;
    };
    CHECK_THROWS_AS(read_all(), lamellar::Error);
    CHECK(given == text.substr(0, 106));
  }
}

TEST_CASE("line ends are counted across the stretches of the loop") {
  check_property([](std::uint8_t padding) {
    const std::string ends = text_of("a\r\n");
    std::size_t count = 0;
    for (std::size_t i = 0; i < ends.size(); ++i)
      count += ends[i] != 'a' && ends.compare(i, 2, "\r\n") != 0 ? 1 : 0;
    RC_ASSERT(count_line_ends(std::string(210 + padding % 20, '\n') + ends) ==
              count + 210 + padding % 20);
  });
}

TEST_CASE("files are dealt by their bytes") {
  using enum SourceFile::Kind;
  const auto by_size = plans_for({{"", plain, 90}, {"", plain, 5}, {"", plain, 5}}, 2);
  CHECK((by_size[0].pieces.size() == 1 && by_size[0].pieces[0].bytes.end == 50));
  CHECK((by_size[1].pieces.size() == 3 && by_size[1].pieces[0].bytes.begin == 50));

  const std::vector<SourceFile> streams{
      {"", compressed, 10}, {"", compressed, 300}, {"", compressed, 20}, {"", compressed, 100}};
  const auto two = plans_for(streams, 2);
  CHECK((two[0].streams == std::vector<std::size_t>{1}));
  CHECK((two[1].streams == std::vector<std::size_t>{0, 2, 3} && !two[1].helps));
  const auto eight = plans_for(streams, 8);
  CHECK((eight[0].helpers.size() == 5 && eight[1].helpers.size() == 1));
  CHECK(std::ranges::count(eight, true, &ReadPlan::helps) == 6);
}

TEST_CASE("any text is read as a table in the same way however it is cut, or is refused") {
  check_property([] {
    const auto words = rc::gen::element<std::string>(
        "1", "2", "a", "b", "c", ",", ",", ";", "\t", " ", "\n", "\n", "\r\n", "\"", ".", "#", "-",
        "000", "e9", "%%MatrixMarket matrix coordinate real general\n", "3 3 1\n");
    const auto text = *rc::gen::container<Texts>(words);
    RC_ASSERT(tables_are_sound(std::accumulate(text.begin(), text.end(), std::string())));
  });
}
