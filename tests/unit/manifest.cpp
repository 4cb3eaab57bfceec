#include "lib/checkpoint/manifest.hpp"

#include <lamellar/detail/checkpoint/records.hpp>
#include <lamellar/error.hpp>

#include "tests/fuzz/targets.hpp"
#include "tests/harness/property.hpp"

using namespace lamellar::detail;

namespace {

void check_changes_to(const std::string& whole, bool (*is_sound)(std::string_view)) {
  check_property([&](const std::vector<std::pair<std::uint16_t, char>>& changes) {
    for (const auto& [at, letter] : changes) {
      std::string changed = whole;
      changed[at % changed.size()] = letter;
      RC_ASSERT(is_sound(changed));
    }
  });
}

}  // namespace

TEST_CASE("a manifest that is cut or has a digit changed is refused, and any other does no harm") {
  const ItemInfo info{ItemKind::matrix, "float32", {2, 3}, 0, {3, 0}, true};
  const std::string whole =
      format_manifest({new_save_directory(7), {{"a/b", {.info = info, .parts = {12, 12}}}}});
  CHECK(parse_manifest(whole).entries.at("a/b").info == info);
  for (std::size_t at = 0; at + 1 < whole.size(); ++at) {
    CHECK_THROWS_AS(parse_manifest(whole.substr(0, at)), lamellar::Error);
    if (std::isdigit(whole[at]) == 0) continue;
    std::string changed = whole;
    changed[at] = whole[at] == '1' ? '2' : '1';
    CHECK_THROWS_AS(parse_manifest(changed), lamellar::Error);
  }
  CHECK_THROWS_AS(parse_manifest(std::string(100'000, '[')), lamellar::Error);
  check_changes_to(whole, manifest_is_sound);
}

TEST_CASE("changed blocks of records do no harm") {
  std::string whole;
  const auto append = [&](std::span<const std::byte> bytes) {
    whole.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  RecordWriter out(append);
  for (int i = 0; i < 9; ++i) {
    out.add(std::string(static_cast<std::size_t>(i), 'x'), i);
    if (i % 2 == 0) out.flush();
  }
  CHECK((out.flush().bytes == whole.size() && records_are_sound(whole)));
  check_changes_to(whole, records_are_sound);
}

TEST_CASE("only a save's own name is taken for one") {
  CHECK(number_of_save(new_save_directory(12)) == 12);
  for (const char* name :
       {"save-1", "save--0123456789ab", "save-1-0123456789ab.old", "save-1-../../../abc"})
    CHECK(number_of_save(name) == 0);
}
