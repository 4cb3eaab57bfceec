#include "lib/io/npy_header.hpp"

#include <lamellar/error.hpp>

#include "lib/io/long_double.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/harness/property.hpp"

using namespace lamellar::detail;

TEST_CASE("a header reads back as it was written, and ends on a multiple of 64 bytes") {
  check_property([](std::uint64_t size, std::uint32_t bytes) {
    const NpyType type{'V', std::size_t{bytes} + 1};
    const std::string text = format_npy_header(type, {size});
    const NpyHeader header = parse_npy_header(text);
    RC_ASSERT(type.accepts(header.type) && header.shape == std::vector{size} && !header.swapped);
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

TEST_CASE("a char takes either sign, and no other integer does") {
  CHECK((npy_type<char>.accepts({'i', 1}) && npy_type<char>.accepts({'u', 1})));
  CHECK((!npy_type<char>.accepts({'b', 1}) && !npy_type<std::int8_t>.accepts({'u', 1})));
}

TEST_CASE("a long double's format is in our header, and else is told by the numbers") {
  CHECK(parse_npy_header(format_npy_header(npy_type<long double>, {3})).long_double_digits ==
        std::numeric_limits<long double>::digits);
  // Pi, 0, and -2 or a third. The x87's padding is whatever was in memory.
  constexpr std::array<std::uint64_t, 6> x87{0xc90f'daa2'2168'c235, 0x7ffc'1234'4000,      0,
                                             0x3ff0'0000'0000'0000, 0x8000'0000'0000'0000, 0xc000};
  constexpr std::array<std::uint64_t, 6> quad{0x8469'898c'c517'01b8, 0x4000'921f'b544'42d1, 0, 0,
                                              0x5555'5555'5555'5555, 0x3ffd'5555'5555'5555};
  const auto is_foreign = [](const auto& words, int digits) {
    return is_foreign_long_double(std::as_bytes(std::span(words)), digits);
  };
  CHECK((!is_foreign(x87, 64) && is_foreign(x87, 113)));
  CHECK((!is_foreign(quad, 113) && is_foreign(quad, 64)));
}
