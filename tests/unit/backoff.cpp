#include "executor/backoff.hpp"

#include <vector>

#include <doctest/doctest.h>

using lamellar::detail::Backoff;

TEST_CASE("a thread keeps away from a mutex longer while it collides at once, within a limit") {
  using namespace std::chrono_literals;
  Backoff backoff;
  lamellar::detail::Deadline now(1h);
  const auto collide_after = [&](std::chrono::nanoseconds pause) {
    const auto delay = backoff.delay(now += pause);
    backoff.note_win(now += delay);
    return delay;
  };
  CHECK(collide_after(0ns) == 0ns);
  CHECK(collide_after(100ns) == Backoff::least);
  CHECK(collide_after(100ns) == 2 * Backoff::least);
  for (int i = 0; i < 100; ++i) collide_after(100ns);
  CHECK(collide_after(100ns) == Backoff::most);
  CHECK(collide_after(Backoff::close) == 0ns);
}

TEST_CASE("spins that keep failing are tried ever less often, and as before once they succeed") {
  Backoff backoff;
  const auto skips_after_loss = [&] {
    backoff.note_loss();
    unsigned skips = 0;
    while (backoff.skips_spin()) ++skips;
    return skips;
  };
  std::vector<unsigned> skips(7);
  for (unsigned& each : skips) each = skips_after_loss();
  CHECK(skips == std::vector<unsigned>{0, 1, 5, 21, 85, Backoff::most_skips, Backoff::most_skips});
  for (int i = 0; i < 8; ++i) backoff.note_win({});
  CHECK(skips_after_loss() == 0);
}
