#include <atomic>
#include <chrono>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tests/harness/arrays.hpp"

using namespace lamellar;

namespace {

constexpr auto add_to = [](std::int64_t& element, std::int64_t by) { return element += by; };

struct Picky {
  int number;
};

Picky operator+(Picky one, Picky other) {
  if (other.number < 0) throw Error("no good");
  return {one.number + other.number};
}

/// Visits from all workers meet the array's own operations on the same elements.
template <class Array>
void check_visits(const Team& team, std::size_t count) {
  constexpr std::size_t size = 23;
  std::mt19937 random(static_cast<unsigned>(count));
  for (const Distribution distribution : distributions_of(size, team)) {
    const Array whole(team, size, distribution);
    const Array part = whole.sub_array(3, size);
    std::vector<std::size_t> indices(count);
    std::vector<std::int64_t> model(size);
    for (std::size_t& index : indices)
      model[3 + (index = random() % part.size())] += 7 * static_cast<std::int64_t>(team.num_pes());
    Future<void> batch = part.batch_add(indices, 1);
    world().parallel_for(std::size_t{0}, count, [&](std::size_t i) {
      part.post(op::add, indices[i], 2);
      if (i % 100 != 0) return part.post_visit(indices[i], add_to, 4);
      part.visit(indices[i], add_to, 4).get();
    });
    batch.get();
    team.quiesce();
    CHECK(whole.to_vector().get() == model);
  }
}

}  // namespace

TEST_SUITE_BEGIN("array_visits");

TEST_CASE("the answers to visits that waited for a lock share batches") {
  const GlobalLockArray<int> array(world(), pes());
  const std::uint64_t before = world().stats().batches_sent;
  if (me() == 0) {
    std::vector<Future<int>> futures(2000);
    for (Future<int>& future : futures)
      future = array.visit(pes() - 1, [](int& count) { return ++count; });
    int sum = 0;
    for (Future<int>& future : futures) sum += future.get();
    CHECK(sum == 2000 * 2001 / 2);
  }
  world().barrier();
  // Several workers may each take a few visits at a time.
  if (world().config().threads == 1) CHECK(world().stats().batches_sent - before < 1000);
}

TEST_CASE("visits are atomic with the other operations of each kind of array") {
  on_teams([](const Team& team) {
    check_visits<AtomicArray<std::int64_t>>(team, 3000);
    check_visits<LocalLockArray<std::int64_t>>(team, 1000);
    check_visits<GlobalLockArray<std::int64_t>>(team, 20);
  });
}

TEST_CASE("a visit runs on the owner, gives a result or an exception, and checks its index") {
  const auto array = counting<ReadOnlyArray<std::int64_t>>(10, Distribution::cyclic);
  const auto describe = [](Context& here, const std::int64_t& element, const std::string& text) {
    return text + std::to_string(element) + std::to_string(here.my_pe());
  };
  CHECK(array.visit(7, describe, "at ").get() == "at 7" + std::to_string(7 % pes()));
  CHECK_FAILS(RemoteError, "refused",
              array.visit(1, [](const auto&) { throw Error("refused"); }).get());
  CHECK_FAILS(Error, "10", array.post_visit(10, [](const auto&) {}));
  CHECK_FAILS(RemoteError, "",
              array.visit(1, [](const auto&) { sleep_for(std::chrono::milliseconds(1)); }).get());
}

TEST_CASE("a reduction of a LocalLockArray sees no visit half done") {
  const LocalLockArray<int> array(world(), pes());
  static std::atomic<bool> has_begun;
  has_begun = false;
  const auto undo = [](volatile int& element) {
    element = 1;
    has_begun = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    element = 0;
  };
  Future<void> visit = array.visit(me(), undo);
  // Unless another thread has it by now, this one runs it.
  for (int turn = 0; turn < 1000 && !has_begun; ++turn)
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  CHECK(array.sum().get() == 0);
  visit.get();
}

TEST_CASE_TEMPLATE("what an element's operator throws reaches the caller", Array,
                   AtomicArray<Picky>, LocalLockArray<Picky>) {
  const Array array(world(), pes());
  CHECK_FAILS(Error, "no good", array.add(next_pe(), Picky{-1}).get());
  CHECK_FAILS(Error, "no good", array.fetch_add(next_pe(), Picky{-1}).get());
  Future<void> own = array.add(me(), Picky{-1});
  CHECK_FAILS(Error, "no good", own.get());
  CHECK(array.fetch_add(next_pe(), Picky{1}).get().number == 0);
}

TEST_CASE("a visitor may send to its own array") {
  using Array = AtomicArray<std::int64_t>;
  const Array array(world(), 40, Distribution::block_cyclic(2));
  struct PassOn {
    void operator()(std::int64_t& element, const Array& own, std::size_t index) const {
      ++element;
      own.post(op::add, index, 10);
      own.batch_add({index}, 100).detach();
      own.fetch_add(index, 1000).detach();
      if (index + 1 < own.size()) own.post_visit(index + 1, PassOn{}, own, index + 1);
    }
  };
  array.post_visit(0, PassOn{}, array, 0);
  world().quiesce();
  CHECK(array.to_vector().get() == std::vector(40, 1111 * static_cast<std::int64_t>(pes())));
  const auto use_element = [](std::int64_t&, const Array& own) {
    return own.local_data()[0].load();
  };
  CHECK_FAILS(RemoteError, "AtomicElement", array.visit(0, use_element, array).get());
}

TEST_CASE("visits wait for a guard, and its holder may not send one") {
  const LocalLockArray<std::int64_t> array(world(), pes());
  {
    const auto guard = array.write_local_data();
    CHECK_FAILS(Error, "guard", array.visit(me(), add_to, 1));
    world()
        .exec_am_pe(
            next_pe(),
            [](const LocalLockArray<std::int64_t>& own, Pe pe) { own.post_visit(pe, add_to, 1); },
            array, me())
        .get();
    world().exec_am_pe(next_pe(), [] {}).get();
    CHECK(guard[0] == 0);
    guard[0] = 10;
  }
  world().quiesce();
  CHECK(array.to_vector().get() == std::vector<std::int64_t>(pes(), 11));
}

TEST_CASE("a guard's holder can visit another array while many visits wait for it") {
  const LocalLockArray<std::int64_t> guarded(world(), 1);
  const LocalLockArray<std::int64_t> other(world(), 1);
  {
    const auto guard = guarded.write_local_data();
    const auto flood = [](const LocalLockArray<std::int64_t>& own) {
      for (int i = 0; i < 300; ++i) own.visit(0, add_to, 1).detach();
    };
    if (me() == 0) {
      world().exec_am_pe(next_pe(), flood, guarded).get();
      CHECK(other.visit(0, add_to, 5).get() == 5);
    }
  }
  world().quiesce();
  CHECK(guarded.load(0).get() == 300);
}

TEST_SUITE_END();
