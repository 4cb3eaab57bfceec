#include "lib/collectives/plan.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include <doctest/doctest.h>

using namespace lamellar;
using namespace lamellar::detail;

namespace {

using Heard = std::vector<Pe>;

/// Runs every member's plan, and gives whose values each ends with, in the order of combination.
std::vector<Heard> simulate(std::size_t size, const std::function<Plan(Pe)>& plan_of) {
  std::vector<Plan> plans;
  std::vector<Heard> heard;
  for (Pe rank = 0; rank < size; ++rank) {
    plans.push_back(plan_of(rank));
    heard.push_back({rank});
  }
  for (std::size_t round = 0; round < plans[0].size(); ++round) {
    const std::vector<Heard> sent = heard;
    std::vector<std::size_t> arrivals(size);
    for (Pe from = 0; from < size; ++from) {
      for (const Pe to : plans[from].at(round).send_to) {
        const Merge merge = plans[to].at(round).merge;
        Heard& own = heard[to];
        if (merge == Merge::replace) own.clear();
        own.insert(merge == Merge::before ? own.begin() : own.end(), sent[from].begin(),
                   sent[from].end());
        ++arrivals[to];
      }
    }
    for (Pe rank = 0; rank < size; ++rank) REQUIRE(arrivals[rank] == plans[rank][round].arrivals);
  }
  return heard;
}

}  // namespace

TEST_CASE("in a dissemination every member hears from every member") {
  for (std::size_t size = 1; size <= 40; ++size) {
    for (std::size_t partners = 1; partners <= size + 1; ++partners) {
      for (const Heard& heard :
           simulate(size, [=](Pe rank) { return plan_dissemination(rank, size, partners); })) {
        REQUIRE(std::set(heard.begin(), heard.end()).size() == size);
      }
    }
  }
  CHECK(plan_dissemination(0, 27, 2).size() == 3);
  CHECK(plan_dissemination(0, 27, 1).size() == 5);
}

TEST_CASE("doubling gives every member each value once, in rank order") {
  for (std::size_t size = 1; size <= 70; ++size) {
    for (const Heard& heard : simulate(size, [=](Pe rank) { return plan_doubling(rank, size); })) {
      REQUIRE(heard.size() == size);
      REQUIRE(std::ranges::adjacent_find(heard, std::greater_equal{}) == heard.end());
    }
  }
}
