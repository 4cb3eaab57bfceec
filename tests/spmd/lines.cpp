#include <stdexcept>
#include <string>

#include "tests/harness/spmd.hpp"
#include "tests/harness/temporary_directory.hpp"

using namespace lamellar;

namespace {

/// The lines that the PEs were given, in rank order, each followed by a bar.
std::string lines_of(std::string_view text) {
  const TemporaryDirectory directory;
  std::string own;
  world().for_each_line(directory.write("text", text),
                        [&](std::string_view line) { own.append(line) += '|'; });
  return world().all_reduce(own, op::sum);
}

}  // namespace

TEST_SUITE_BEGIN("lines");

TEST_CASE("each line goes to one PE, whatever the file's ends") {
  CHECK(lines_of("").empty());
  CHECK(lines_of("a") == "a|");
  CHECK(lines_of("one\n\nthree\r\nfour\rfive\n") == "one||three|four|five|");
  CHECK(lines_of("\xef\xbb\xbfx\ny") == "x|y|");
  const std::string long_line(200'000, 'z');
  CHECK((lines_of("a\n" + long_line + "\nb") == "a|" + long_line + "|b|"));
}

TEST_CASE("an exception names the first line that threw, on every PE") {
  const TemporaryDirectory directory;
  std::string text;
  for (int line = 1; line <= 1000; ++line) text += line == 640 || line == 990 ? "bad\n" : "good\n";
  const auto refuse = [](std::string_view line) {
    if (line == "bad") throw std::invalid_argument("not good");
  };
  CHECK_FAILS(Error, "/text:640: not good",
              world().for_each_line(directory.write("text", text), refuse));
}

TEST_CASE("a file that cannot be read is an error on every PE") {
  const TemporaryDirectory directory;
  const auto never = [](std::string_view) { FAIL_CHECK("a line was read"); };
  CHECK_FAILS(Error, "absent: No such file",
              world().for_each_line(directory.path() / "absent", never));
  directory.write("outer/inner/file", "x");
  CHECK_FAILS(Error, "only directories", world().for_each_line(directory.path() / "outer", never));
  CHECK_FAILS(Error, "UTF-16", world().for_each_line(directory.write("wide", "\xff\xfex"), never));
  if (pes() == 1) return;
  CHECK_FAILS(Error, "not the same file",
              world().for_each_line(directory.write("own", std::string(1 + me(), 'x')), never));
  if (me() != 1) directory.write("partly", "x");
  CHECK_FAILS(Error, "(on PE 1)", world().for_each_line(directory.path() / "partly", never));
}

TEST_CASE("what a team writes it reads back, and a compressed file is dealt out") {
  const TemporaryDirectory scratch;
  on_teams([&](const Team& team) {
    const std::filesystem::path directory = team.broadcast(scratch.path().string(), 0);
    constexpr std::uint64_t each = 3000;
    std::string text = team.my_pe() == 0 ? "text,id\n" : "";
    for (std::uint64_t i = 0; i < each; ++i)
      text += '"' + std::string(150, '\n') + "\"," + std::to_string(team.my_pe() * each + i) + '\n';
    for (const char* name : {"table", "table.gz", "table.zst"}) {
      team.write_text(directory / name, text);
      std::uint64_t sum = 0;
      team.for_each_row<std::uint64_t>({directory / name}, {"id"},
                                       [&](std::uint64_t id) { sum += id + 1; });
      const std::uint64_t all = team.num_pes() * each;
      CHECK(team.all_reduce(sum, op::sum) == all * (all + 1) / 2);
      CHECK((sum != 0 || team.my_pe() == 0));
    }
    const auto refuse = [](std::string_view line) {
      if (line.ends_with("99")) throw std::invalid_argument("not good");
    };
    CHECK_FAILS(Error, "table.gz:15101: not good",
                team.for_each_line(directory / "table.gz", refuse));
    CHECK_FAILS(Error, "cannot save", team.write_text(directory / "absent/file", text));
  });
  world().barrier();
}

TEST_SUITE_END();
