// An exception on one member of a collective is thrown on all.
#include <string>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

/// Refuses to be written, or to be read, on one PE.
struct Fussy {
  static inline bool refuses_to_be_written = false;
  static inline bool refuses_to_be_read = false;

  template <class Archive>
  void save(Archive& archive) const {
    if (refuses_to_be_written) throw Error("no good");
    archive(number);
  }
  template <class Archive>
  void load(Archive& archive) {
    if (refuses_to_be_read) throw Error("no good");
    archive(number);
  }

  int number = 0;
};

/// Checks that `call` throws on every member, if the operation that it is given throws on one.
template <class Call>
void check_all_or_none_throw(Pe culprit, Call call) {
  bool threw_here = false;
  const std::string error = thrown_by([&] {
    call([&](int lower, int higher) {
      if (me() != culprit) return lower + higher;
      threw_here = true;
      throw Error("no good");
    });
  });
  const bool threw = world().all_reduce(threw_here, op::bit_or);
  check_holds(error, threw ? "no good" : "nothing was thrown", __FILE__, __LINE__);
}

}  // namespace

TEST_SUITE_BEGIN("collective_errors");

TEST_CASE("an operation that throws on one member throws on all") {
  for (Pe culprit = 0; culprit < pes(); ++culprit) {
    for (const std::size_t size : {1, 50'000}) {
      const std::vector<int> values(size, 1);
      check_all_or_none_throw(culprit, [&](auto op) { return world().all_reduce(values, op); });
      check_all_or_none_throw(culprit, [&](auto op) { return world().reduce(values, op, 0); });
      check_all_or_none_throw(culprit, [&](auto op) { return world().reduce_scatter(values, op); });
      check_all_or_none_throw(culprit, [&](auto op) { return world().inclusive_scan(values, op); });
      check_all_or_none_throw(
          culprit, [&](auto op) { return world().async_exclusive_scan(values, op, values).get(); });
    }
  }
}

TEST_CASE("a value that one member cannot write or read fails the collective on all") {
  for (bool* const refuses : {&Fussy::refuses_to_be_written, &Fussy::refuses_to_be_read}) {
    const Pe culprit = pes() - 1;
    *refuses = me() == culprit;
    CHECK_FAILS(Error, "no good", world().all_gather(Fussy{}));
    CHECK_FAILS(Error, "no good", world().gatherv(std::vector<Fussy>(2), culprit));
    CHECK_FAILS(Error, "no good", world().async_broadcast(Fussy{}, culprit).get());
    CHECK_FAILS(Error, "no good", world().broadcast(std::vector<Fussy>(50'000), culprit));
    CHECK_FAILS(Error, "no good", world().all_to_all(std::vector<Fussy>(pes())));
    *refuses = false;
    CHECK(world().all_gather(Fussy{4}).back().number == 4);
  }
}

TEST_SUITE_END();
