#include "lib/link/brake.hpp"

#include <algorithm>
#include <random>
#include <tuple>

#include "tests/harness/property.hpp"

using namespace lamellar;
using namespace lamellar::detail;

TEST_CASE(
    "in whatever order its words arrive, the brake is on everywhere while any PE applies it") {
  check_property([](std::uint32_t seed, const std::vector<std::uint8_t>& toggles) {
    std::mt19937 random(seed);
    const std::size_t size = 1 + seed % 100;
    std::vector<Brake> brakes;
    for (Pe pe = 0; pe < size; ++pe) brakes.emplace_back(pe, size);
    std::vector<std::tuple<Pe, Pe, bool>> in_flight;
    const auto spread = [&](Pe from) {
      brakes[from].spread([&](Pe to, bool on) { in_flight.emplace_back(from, to, on); });
    };
    const auto deliver_one = [&] {
      std::swap(in_flight[random() % in_flight.size()], in_flight.back());
      const auto [from, to, on] = in_flight.back();
      in_flight.pop_back();
      brakes[to].on_word_from(from, on);
      spread(to);
    };

    std::vector<bool> applies(size);
    for (const std::uint8_t toggle : toggles) {
      const Pe pe = toggle % 3 * (size - 1) / 2;
      applies[pe].flip();
      brakes[pe].apply(applies[pe]);
      spread(pe);
      while (!in_flight.empty() && random() % 8 != 0) deliver_one();
    }
    while (!in_flight.empty()) deliver_one();
    const bool any = std::count(applies.begin(), applies.end(), true) != 0;
    for (const Brake& brake : brakes) RC_ASSERT(brake.is_on() == any);
  });
}
