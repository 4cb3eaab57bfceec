// Calls of the runtime from the user's code that runs under one of its locks.
#include <atomic>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;
using namespace std::chrono_literals;

namespace {

using IntMap = HashMap<int, int>;

/// One of each kind of object, none of which has been used.
struct Objects {
  IntMap map{world()};
  SharedMemoryRegion<int> region{world(), 16};
  SharedMemoryRegion<int> signals{world(), 1};
  UnsafeArray<int> unsafe{world(), 16, Distribution::cyclic};
  AtomicArray<int> atomic{world(), 16};
  LocalLockArray<int> local{world(), 16};
  GlobalLockArray<int> global{world(), 16};
  Matrix<double> matrix{world(), 8, 2};
  GlobalRwDarc<int> darc = make_global_rw_darc<int>(world(), 0);
};

/// Runs `f`, which may capture, in a visitor on this PE. Gives the text of what it threw.
std::string in_visitor(const IntMap& map, const std::function<void()>& f) {
  static const std::function<void()>* current = nullptr;
  current = &f;
  int key = 0;
  while (map.owner(key) != me()) ++key;
  return map.visit(key, [](int&) { return thrown_by(*current); }).get();
}

using Calls = std::map<std::string, std::function<void()>>;

/// The calls that wait whatever the state of the job.
Calls waiting_calls(const Objects& all) {
  return {
      {"yield", [] { yield(); }},
      {"sleep_for", [] { sleep_for(1us); }},
      {"Event", [] { Event().wait(); }},
      {"barrier", [] { world().barrier(); }},
      {"wait_all", [] { world().wait_all(); }},
      {"quiesce", [] { world().quiesce(); }},
      {"all_reduce", [] { static_cast<void>(world().all_reduce(1, op::sum)); }},
      {"in place",
       [] {
         std::vector<int> values(3);
         world().all_reduce_in_place(values, op::sum);
       }},
      {"all_gather", [] { static_cast<void>(world().all_gather(std::string("a"))); }},
      {"split", [] { static_cast<void>(world().split(0)); }},
      {"make_darc", [] { static_cast<void>(make_darc<int>(world(), 0)); }},
      {"an array", [] { const AtomicArray<int> array(world(), 1); }},
      {"stats", [] { static_cast<void>(world().stats(Stats::Of::job)); }},
      {"for_each_line", [] { world().for_each_line("/dev/null", [](std::string_view) {}); }},
      {"size", [&] { static_cast<void>(all.map.size()); }},
      {"clear", [&] { all.map.clear(); }},
      {"for_each", [&] { all.map.for_each([](int, int) {}); }},
      {"fill", [&] { all.atomic.fill(1); }},
      {"dist_iter", [&] { static_cast<void>(all.unsafe.dist_iter().sum()); }},
      {"a guard", [&] { static_cast<void>(all.local.write_local_data()); }},
      {"a team's guard", [&] { static_cast<void>(all.darc.read()); }},
      {"aggregate", [&] { static_cast<void>(all.matrix.aggregate(Aggregate::sum)); }},
  };
}

void check_all_throw(const Calls& calls,
                     const std::function<std::string(const std::function<void()>&)>& run) {
  for (const auto& [name, call] : calls)
    check_holds(name + ": " + run(call), " may not ", __FILE__, __LINE__);
}

/// Calls a function of this process as it is written.
struct CallsWhenWritten {
  static inline const std::function<void()>* call = nullptr;

  template <class Archive>
  void serialize(Archive& /*archive*/) {
    if (call != nullptr) (*call)();
  }
};

}  // namespace

TEST_SUITE_BEGIN("lock_scopes");

TEST_CASE("local_size works in visitors and loops, on their own map and on another") {
  const IntMap one(world());
  const IntMap other(world());
  for (int key = 0; key < 2000; ++key) {
    one.post_visit(
        key, [](int& seen, const IntMap& asked) { seen = asked.local_size() < 3000 ? 1 : 0; },
        other);
    other.post_visit(
        key, [](int& seen, const IntMap& asked) { seen = asked.local_size() < 3000 ? 1 : 0; }, one);
  }
  world().quiesce();
  const std::size_t own = one.local_size();
  one.for_each([&](int /*key*/, int seen) {
    CHECK((seen == 1 && one.local_size() == own && other.local_size() == own));
  });
  const auto size_there = [](int&, const IntMap& map) { return map.local_size(); };
  CHECK(one.visit(1, size_there, one).get() == world().all_gather(own).at(one.owner(1)));
}

TEST_CASE("a collective call on a map throws inside its for_each, and leaves it whole") {
  const IntMap map(world());
  const IntMap second(world());
  const IntMap alone(world().split(static_cast<int>(me())));
  for (int key = 0; key < 101; ++key) map.insert_or_assign(key, key).detach();
  alone.insert_or_assign(1, 1).get();
  map.for_each([&](int /*key*/, int /*value*/) {
    CHECK_FAILS(Error, "for each entry", map.size());
    CHECK_FAILS(Error, "for each entry", map.clear());
    CHECK_FAILS(Error, "for each entry", map.for_each([](int, int) {}));
    if (pes() > 1) CHECK_FAILS(Error, "for each entry", second.size());
    alone.for_each([&](int, int& visits) {
      ++visits;
      CHECK_FAILS(Error, "for each entry", map.size());
    });
  });
  CHECK(map.size() == 101);
  CHECK(alone.find(1).get() == 1 + map.local_size());
}

TEST_CASE("a for_each whose members have equally many entries may call on another map") {
  const IntMap map(world());
  const IntMap second(world());
  for (int key = 0; map.local_size() < 3; ++key) {
    if (map.owner(key) == me()) map.insert_or_assign(key, 0).get();
  }
  std::size_t rounds = 0;
  map.for_each([&](int key, int /*value*/) {
    second.post_visit(key, [](int& /*value*/) {});
    CHECK(second.size() == ++rounds * pes());
  });
  CHECK(rounds == 3);
}

TEST_CASE("what has to wait throws in a visitor, and leaves the collectives in step") {
  const Objects all;
  for (const auto& [name, call] : waiting_calls(all)) {
    CAPTURE(name);
    // Only PE 0 tries, so a collective that began would meet another call on the others.
    const std::string error = me() == 0 ? in_visitor(all.map, call) : " may not ";
    CHECK((error.find(" may not ") != std::string::npos ||
           error.find("from a task or handler") != std::string::npos));
    CHECK(world().all_reduce(std::size_t{1}, op::sum) == pes());
  }
}

TEST_CASE("serialize and a reduction's operation may not call the runtime") {
  const Objects all;
  Calls calls = waiting_calls(all);
  // Some of these have their own error in a task, and a reduction's step may run in one.
  for (const char* name : {"wait_all", "quiesce", "size", "clear", "for_each"}) calls.erase(name);
  calls["post"] = [] { world().post(0, [] {}); };
  calls["an array's post"] = [&] { all.atomic.post(op::add, 0, 1); };
  calls["put"] = [&] { all.unsafe.put(0, {1}).detach(); };
  calls["async_barrier"] = [] { world().async_barrier().detach(); };
  calls["async_all_reduce"] = [] { world().async_all_reduce(1, op::sum).detach(); };
  check_all_throw(calls, [&](const std::function<void()>& call) {
    all.atomic.post(op::add, 0, 0);  // so that the next could join its run
    CallsWhenWritten::call = &call;
    std::string error =
        thrown_by([] { world().post(me(), [](CallsWhenWritten) {}, CallsWhenWritten{}); });
    CallsWhenWritten::call = nullptr;
    return error;
  });
  if (pes() == 1) return;
  check_all_throw(calls, [](const std::function<void()>& call) {
    return thrown_by(
        [&] { static_cast<void>(world().all_reduce(1, [&](int, int) { return call(), 0; })); });
  });
}

TEST_CASE("every one-sided call works in a visitor, from its first use") {
  const Objects all;
  const std::vector<int> ones(200'000, 1);
  std::vector<Future<void>> done;
  std::vector<Future<std::vector<int>>> vectors;
  std::vector<Future<int>> numbers;
  std::vector<int> target(16, -1);
  const auto own = static_cast<int>(me());
  CHECK(in_visitor(all.map, [&] {
          all.region.put(next_pe(), 0, {own}).detach();
          all.region.put_all(1, {7}).detach();
          all.region.put_signal(next_pe(), 2, {own}, all.signals, 0).detach();
          numbers.push_back(all.region.fetch_add(next_pe(), 3, 5));
          numbers.push_back(all.region.swap(next_pe(), 4, 6));
          all.region.compare_exchange(next_pe(), 5, 0, 8).detach();
          vectors.push_back(all.region.get(next_pe(), 14, 2));
          all.unsafe.put(0, {3, 3, 3, 3, 3, 3}).detach();
          vectors.push_back(all.unsafe.get(14, 2));
          done.push_back(all.unsafe.get_into(8, std::span(target).first(8)));
          done.push_back(all.region.get_into(next_pe(), 8, std::span(target).last(8)));
          all.atomic.batch_add(ones, 1).detach();
          all.atomic.batch_add(ones, ones).detach();
          all.atomic.sum().detach();
          all.local.post(op::add, 15, 1);
          all.local.sum().detach();
          all.global.post(op::add, 15, 1);
          all.global.max().detach();
          all.matrix.add_block(7, 0, 1, 2, {1.0, 2.0}).detach();
          all.map.batch_find({1, 2}).detach();
          OneSidedMemoryRegion<int>(world(), 1).put(0, {1}).detach();
          world().spawn([] {}).then([] {}).detach();
        }) == "(nothing was thrown)");
  world().quiesce();
  when_all(std::move(done)).get();
  CHECK(target == std::vector(16, 0));
  CHECK(when_all(std::move(numbers)).get() == std::vector{0, 0});
  CHECK(when_all(std::move(vectors)).get() == std::vector(2, std::vector{0, 0}));
  const auto previous = static_cast<int>(previous_pe());
  const auto count = static_cast<int>(pes());
  CHECK(all.region.get(me(), 0, 6).get() == std::vector{previous, 7, previous, 5, 6, 8});
  CHECK(all.signals.local()[0] == 1);
  CHECK(all.unsafe.sum().get() == 18);
  CHECK(all.atomic.load(1).get() == 400'000 * count);
  CHECK((all.local.load(15).get() == count && all.global.load(15).get() == count));
  CHECK(all.matrix.get_block(7, 1, 1, 1).get().front() == 2.0 * count);
}

TEST_CASE("a refused wait for a call that borrows memory throws, and that memory is left alone") {
  const Objects all;
  all.global.fill(9);
  std::vector<int> target(16, 0);
  auto guard = all.global.collective_write_local_data();  // keeps the loads from finishing
  const IntMap own_map(world().split(static_cast<int>(me())));
  const auto load = [&] { return all.global.get_into(0, target); };
  const auto in_own_visitor = [&](const std::function<void()>& call) {
    static const std::function<void()>* current = nullptr;
    current = &call;
    return own_map.visit(0, [](int&) { return thrown_by(*current); }).get();
  };
  check_all_throw(
      {{"get", [&] { load().get(); }},
       {"detach", [&] { load().detach(); }},
       {"onesided_iter", [&] { static_cast<void>(all.global.onesided_iter().begin()); }}},
      in_own_visitor);
  guard.unlock();
  world().quiesce();
  CHECK(target == std::vector(16, 0));
}

TEST_SUITE_END();
