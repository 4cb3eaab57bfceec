#include <array>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

template <class T>
bool survives(const T& value) {
  return world().exec_am_pe(next_pe(), [](T copy) { return copy; }, value).get() == value;
}

struct Spot {
  float x;
  std::int64_t y;
  bool operator==(const Spot&) const = default;
};

struct Record {
  std::string name;
  std::vector<Spot> points;
  std::optional<std::map<int, std::string>> notes;
  bool operator==(const Record&) const = default;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(CEREAL_NVP(name), points, notes);
  }
};

/// Trivially copyable, but only one member is meant to travel.
struct Cached {
  int kept = 0;
  int dropped = 0;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(kept);
  }
};

struct Path : std::vector<int> {
  int cost = 0;
};

template <class Archive>
void serialize(Archive& archive, Path& path) {
  archive(static_cast<std::vector<int>&>(path), path.cost);
}

struct Unsteady {
  template <class Archive>
  void serialize(Archive& archive) {
    static thread_local std::size_t calls = 0;
    archive(std::string(++calls, 'x'));
  }
};

struct Holder {
  Darc<int> number;
  template <class Archive>
  void serialize(Archive& archive) {
    archive(number);
  }
};

}  // namespace

TEST_SUITE_BEGIN("travel");

TEST_CASE("trivially copyable and standard types travel") {
  CHECK(survives(Spot{1.5F, -7}));
  CHECK(survives(std::string("a\0b", 3)));
  CHECK(survives(std::u32string(U"\U0001F600")));
  CHECK(survives(std::vector<bool>{true, false, true}));
  CHECK(survives(std::vector<std::vector<std::string>>{{}, {"", "a"}}));
  CHECK(survives(std::array<std::string, 2>{"a", "b"}));
  CHECK(survives(std::tuple{std::deque{1, 2}, std::list{3, 4}, std::forward_list{5, 6}}));
  CHECK(
      survives(std::pair{std::multiset{1, 1, 2}, std::unordered_map<std::string, int>{{"k", 1}}}));
  CHECK(survives(std::vector<std::optional<int>>{1, std::nullopt}));
  CHECK(survives(std::vector<std::variant<std::monostate, int, std::string>>{{}, 2, "three"}));
}

TEST_CASE("serialize is used, and wins over copying bytes") {
  CHECK(survives(std::vector{Record{"r", {{1, 2}}, {{{1, "one"}}}}, Record{}}));
  const auto members = [](const std::vector<Cached>& all) {
    return std::pair(all[0].kept, all[0].dropped);
  };
  CHECK(
      (world().exec_am_pe(next_pe(), members, std::vector{Cached{1, 2}}).get() == std::pair(1, 0)));
}

TEST_CASE("a serialize that writes differently each time is refused") {
  const auto never = [](const Unsteady&) { FAIL_CHECK("a refused message ran"); };
  CHECK_FAILS(Error, "changed size", world().post(next_pe(), never, Unsteady{}));
  CHECK(survives(1));
}

TEST_CASE("handles travel, also inside other values") {
  const auto rank = [](const Team& team) { return team.my_pe(); };
  CHECK(world().exec_am_pe(next_pe(), rank, world()).get() == next_pe());

  const auto number = make_darc<int>(world(), static_cast<int>(me()));
  const auto read = [](const std::vector<Holder>& holders) {
    return std::pair(*holders[0].number, bool(holders[1].number));
  };
  CHECK((world().exec_am_pe(next_pe(), read, std::vector{Holder{number}, Holder{}}).get() ==
         std::pair(static_cast<int>(next_pe()), false)));

  const Darc<int> back =
      world().exec_am_pe(next_pe(), [](Darc<int> same) { return same; }, number).get();
  CHECK(&*back == &*number);
}

TEST_CASE("a class that extends a container keeps its own members") {
  const auto total = [](const Path& path) { return path.at(1) + path.cost; };
  CHECK(world().exec_am_pe(next_pe(), total, Path{{1, 2}, 40}).get() == 42);
}

TEST_CASE("an argument may be larger than a task's stack") {
  using Large = std::array<double, 100'000>;
  const auto large = std::make_unique<Large>();
  large->back() = 7;
  CHECK(world()
            .exec_am_pe(
                next_pe(), [](const Large& all) { return all.back(); }, *large)
            .get() == 7);
}

TEST_SUITE_END();
