#include <algorithm>
#include <cstdint>

#include <doctest/doctest.h>

#include <lamellar/detail/memory/pages.hpp>
#include <lamellar/error.hpp>

#include "lib/support/posix.hpp"

using namespace lamellar::detail;

TEST_CASE("large pages begin at the edge of a huge one, and grow by zeros from any size") {
  constexpr std::size_t huge = huge_page_size;
  for (const std::size_t size :
       {std::size_t{100}, huge / 2, huge - 1, huge, huge + 1, 3 * huge - 9}) {
    for (const std::size_t added : {std::size_t{1}, huge / 2, 2 * huge}) {
      CAPTURE(size);
      CAPTURE(added);
      Pages pages(size, 1);
      if (size >= huge - 1) CHECK(reinterpret_cast<std::uintptr_t>(pages.as().data()) % huge == 0);
      CHECK(std::ranges::count(pages.as<char>(), 0) == size);
      std::ranges::fill(pages.as<char>(), 1);
      pages.grow(size + added);
      CHECK(std::ranges::count(pages.as<char>().first(size), 1) == size);
      CHECK(std::ranges::count(pages.as<char>().subspan(size), 0) == added);
    }
  }
}

TEST_CASE("pages of a size that rounding would wrap round are refused") {
  CHECK_THROWS_AS(Pages(~std::size_t{0}, 1), lamellar::OutOfMemory);
  Pages pages(huge_page_size, 1);
  CHECK_THROWS_AS(pages.grow(~std::size_t{0}), lamellar::OutOfMemory);
}
