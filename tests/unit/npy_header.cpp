#include "lib/io/npy_header.hpp"

#include <lamellar/error.hpp>

#include "tests/fuzz/targets.hpp"
#include "tests/harness/property.hpp"

using namespace lamellar::detail;

TEST_CASE("a header reads back as it was written, and ends on a multiple of 64 bytes") {
  check_property([](std::uint64_t size, std::uint32_t bytes) {
    const NpyType type{'V', std::size_t{bytes} + 1};
    const std::string text = format_npy_header(type, {size});
    const NpyHeader header = parse_npy_header(text);
    RC_ASSERT(header.type == type && header.shape == std::vector{size} && !header.swapped);
    RC_ASSERT(header.data_offset == text.size() && text.size() % 64 == 0U);
  });
}

TEST_CASE("a header that is cut anywhere is refused, and a changed one does no harm") {
  const std::string whole = format_npy_header({'f', 8}, {123, 45});
  for (std::size_t size = 0; size < whole.size(); ++size)
    CHECK_THROWS_AS(parse_npy_header(whole.substr(0, size)), lamellar::Error);
  check_property([&](const std::vector<std::pair<std::uint8_t, char>>& changes) {
    for (const auto& [at, letter] : changes) {
      std::string changed = whole;
      changed[at % changed.size()] = letter;
      RC_ASSERT(npy_header_is_sound(changed));
    }
  });
}
