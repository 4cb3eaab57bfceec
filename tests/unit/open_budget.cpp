#include "lib/messaging/open_budget.hpp"

#include <doctest/doctest.h>

using lamellar::detail::OpenBudget;

TEST_CASE("the budget for open buffers goes to the batchers that need it") {
  OpenBudget budget(1000, 10);
  OpenBudget::Account first(budget);
  OpenBudget::Account second(budget);
  CHECK(first.quota() == 50);

  first.note_demand();
  CHECK(first.quota() == 1000);
  first.add(1000);

  // The second gets its half only as the first gives that up.
  second.note_demand();
  CHECK(second.quota() == 50);
  CHECK(!first.has_room_for(0));
  first.remove(500);
  CHECK((first.quota() == 500 && second.quota() == 500));

  first.end_demand();
  CHECK((first.quota() == 50 && second.quota() == 1000));
}
