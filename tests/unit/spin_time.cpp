#include "executor/spin_time.hpp"

#include <doctest/doctest.h>

TEST_CASE("a wait spins longer after short sleeps, within a limit, and no longer after long ones") {
  using lamellar::detail::SpinTime;
  using namespace std::chrono_literals;
  SpinTime time;
  time.note_sleep(1s);
  CHECK(time.get() == SpinTime::least);
  time.note_sleep(800us);
  CHECK(time.get() == 2ms);
  time.note_sleep(2ms);
  CHECK(time.get() == SpinTime::most);
  for (int wait = 0; wait < 5; ++wait) time.note_sleep(10ms);
  CHECK(time.get() == SpinTime::least);
}
