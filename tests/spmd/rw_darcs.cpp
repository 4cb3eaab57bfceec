#include <atomic>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;
using namespace std::chrono_literals;

namespace {

/// Every PE's value, read past the lock.
std::vector<int> peek_all(const Darc<int*>& values) {
  return world()
      .exec_am_all([](const Darc<int*>& there) { return std::atomic_ref(**there).load(); }, values)
      .get();
}

/// Readers that overlap without a pause, on every PE, until a writer has got in.
template <class Rw>
void check_writer_gets_in(const Rw& flag) {
  const auto done = make_darc<std::atomic<bool>>(world(), false);
  TaskGroup readers(world());
  for (int i = 0; i < 3; ++i) {
    readers
        .spawn([&] {
          while (!*done) {
            const auto guard = flag.read();
            sleep_for(200us);
          }
        })
        .detach();
  }
  sleep_for(2ms);
  *flag.write() = 1;
  world().barrier();
  *done = true;
  CHECK(*flag.read() == 1);
}

}  // namespace

TEST_SUITE_BEGIN("rw_darcs");

TEST_CASE("a local lock excludes handlers that wait while they hold it") {
  const auto count = make_local_rw_darc<std::size_t>(world(), 0);
  const auto increment = [](const LocalRwDarc<std::size_t>& there) {
    const auto guard = there.write();
    const std::size_t seen = *guard;
    yield();
    *guard = seen + 1;
  };
  for (int i = 0; i < 100; ++i) world().post_all(increment, count);
  world().quiesce();
  CHECK(*count.read() == 100 * pes());
}

TEST_CASE("a global lock excludes the other PEs") {
  const auto value = make_global_rw_darc<int>(world(), 0);
  int* const address = &*value.write();
  const auto addresses = make_darc<int*>(world(), address);
  for (int turn = 0; turn < 20; ++turn) {
    {
      const auto guard = value.write();
      std::atomic_ref<int>{*guard}.store(1);
      CHECK(std::ranges::count(peek_all(addresses), 1) == 1);
      std::atomic_ref<int>{*guard}.store(0);
    }
    const auto guard = value.read();
    CHECK(std::ranges::count(peek_all(addresses), 1) == 0);
  }
}

TEST_CASE("global readers share the lock, and a collective write holds it until all let go") {
  const auto value = make_global_rw_darc<int>(world(), 0);
  int* const address = &*value.write();
  const auto addresses = make_darc<int*>(world(), address);
  {
    const auto guard = value.read();
    world().barrier();
  }
  {
    const auto guard = value.collective_write();
    if (me() == pes() - 1) sleep_for(3ms);
    std::atomic_ref<int>{*guard}.store(5);
  }
  const auto guard = value.read();
  CHECK(peek_all(addresses) == std::vector(pes(), 5));
  world().barrier();
}

TEST_CASE("no writer starves") {
  check_writer_gets_in(make_local_rw_darc<int>(world(), 0));
  check_writer_gets_in(make_global_rw_darc<int>(world(), 0));
}

TEST_CASE("a task that would wait for its own guard is told so") {
  const auto value = make_global_rw_darc<int>(world(), 3);
  auto first = value.read();
  CHECK(*value.read() == 3);
  CHECK_FAILS(Error, "wait for itself", value.write());
  first.unlock();
  CHECK_FAILS(Error, "empty", *first);
  auto moved = world().spawn([guard = value.write()] { sleep_for(1ms); });
  CHECK(*value.write() == 3);
  moved.get();
}

TEST_CASE("conversions keep the object, on any team") {
  for (const Team& team : {Team(world()), world().split(static_cast<int>(me() % 2))}) {
    auto plain = make_darc<std::atomic<int>>(team, 1);
    const void* const address = &*plain;
    const WeakDarc<std::atomic<int>> weak = plain.downgrade();
    world().post(
        me(), [](const Darc<std::atomic<int>>& there) { sleep_for(1ms), ++*there; }, plain);
    auto local = plain.into_local_rw();
    CHECK_FALSE(plain);
    CHECK(*local.read() == 2);
    CHECK_FALSE(weak.upgrade().has_value());
    auto global = std::move(local).into_global_rw();
    ++*global.write();
    plain = global.into_darc();
    CHECK((&*plain == address && *plain == 3));
  }
}

TEST_CASE("a conversion names a PE with a second handle or a guard, and changes nothing") {
  auto value = make_local_rw_darc<int>(world(), 1);
  const std::string holder = "PE " + std::to_string(pes() - 1) + " holds another";
  {
    const auto copy = me() == pes() - 1 ? value : LocalRwDarc<int>();
    CHECK_FAILS(Error, holder, value.into_darc());
  }
  {
    const auto guard = value.read();
    CHECK_FAILS(Error, "PE 0 holds another", value.into_global_rw());
  }
  CHECK(*value.into_darc() == 1);
}

TEST_SUITE_END();
