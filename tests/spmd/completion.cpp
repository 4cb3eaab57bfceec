#include <atomic>
#include <chrono>
#include <thread>

#include "tests/harness/spmd.hpp"

using namespace lamellar;
using namespace std::chrono_literals;

namespace {

using Counter = Darc<std::atomic<std::uint64_t>>;

Counter make_counter() { return make_darc<std::atomic<std::uint64_t>>(world(), 0); }

std::uint64_t read_on(Pe pe, const Counter& counter) {
  return world().exec_am_pe(pe, [](const Counter& there) { return there->load(); }, counter).get();
}

/// A binary tree of posts and tasks that wanders over the PEs.
void branch(Context& here, const Counter& leaves, unsigned depth) {
  if (depth == 0) {
    ++*leaves;
    return;
  }
  const Team team = here.team();
  team.post((team.my_pe() + depth) % team.num_pes(), branch, leaves, depth - 1);
  here.world()
      .spawn([=] { team.post((team.my_pe() + 1) % team.num_pes(), branch, leaves, depth - 1); })
      .detach();
}

/// Spins in the user's code, without calling the runtime.
void compute_until(const std::atomic<std::uint64_t>& counter, std::uint64_t value) {
  while (counter < value) std::this_thread::yield();
}

bool only_main_runs_handlers() { return world().config().handler_thread == "main"; }

}  // namespace

TEST_SUITE_BEGIN("completion");

TEST_CASE("wait_all covers posts whose handlers suspend, and tasks and what they send") {
  const Counter counter = make_counter();
  const auto slowly = [](const Counter& there) {
    sleep_for(1ms);
    ++*there;
  };
  for (int i = 0; i < 50; ++i) {
    world().post(next_pe(), slowly, counter);
    world().spawn([&] { world().post(next_pe(), slowly, counter); }).detach();
  }
  world().wait_all();
  CHECK(read_on(next_pe(), counter) == 100);
}

TEST_CASE("quiesce covers what handlers and tasks start in turn") {
  const Counter leaves = make_counter();
  for (std::uint64_t round = 1; round <= 10; ++round) {
    if (me() == round % pes()) world().post(next_pe(), branch, leaves, 9);
    world().quiesce();
    CHECK(world().all_reduce(leaves->load(), op::sum) == round * 512);
  }
}

TEST_CASE("wait_all covers the future that a task returns") {
  std::vector<long> values(100'000, 1);
  std::atomic<bool> continued{false};
  world()
      .spawn([&] { return world().async_all_reduce_in_place(std::span(values), op::sum); })
      .then([&] { continued = true; })
      .detach();
  world().wait_all();
  CHECK(continued);
  CHECK(values.back() == static_cast<long>(world().num_pes()));
}

TEST_CASE("wait_all and quiesce throw in a task or handler") {
  CHECK_FAILS(Error, "wait_all was called from a task",
              world().spawn([] { world().wait_all(); }).get());
  CHECK_FAILS(RemoteError, "quiesce was called from a task",
              world().exec_am_pe(next_pe(), [](Context& here) { here.team().quiesce(); }).get());
}

TEST_CASE("posts leave and are served while both sides stay in their own code") {
  if (only_main_runs_handlers()) return;
  const Counter counter = make_counter();
  const auto count = [](const Counter& there) { ++*there; };
  const auto count_twice = [](const Counter& there, int /*other*/) { *there += 2; };
  // Each round adds to buffers of which the progress thread has already shipped a part.
  for (std::uint64_t round = 1; round <= 5; ++round) {
    world().post(next_pe(), count, counter);
    if (round % 2 == 0) world().post(next_pe(), count_twice, counter, 0);
    compute_until(*counter, round + round / 2 * 2);
  }
  world().quiesce();
  CHECK(*counter == 9);
}

TEST_CASE("threads that the user made can send and wait") {
  const Counter counter = make_counter();
  {
    std::atomic<int> running{3};
    std::vector<std::jthread> threads;
    for (int t = 0; t < 3; ++t) {
      threads.emplace_back([&counter, &running, t] {
        for (int i = 0; i < 5000; ++i)
          world().post(next_pe(), [](const Counter& there) { ++*there; }, counter);
        CHECK(world().exec_am_pe(next_pe(), [](int x) { return -x; }, t).get() == -t);
        CHECK(world().spawn([t] { return t; }).get() == t);
        world().wait_all();
        --running;
      });
    }
    // A main thread that only joins them runs no handler.
    while (only_main_runs_handlers() && running != 0) yield();
  }
  CHECK(read_on(next_pe(), counter) == 15'000);
}

TEST_CASE("a barrier sends what is buffered but does not wait for it") {
  const auto gate = make_darc<Event>(world());
  const Counter counter = make_counter();
  world().post(
      next_pe(), [](const Darc<Event>& open, const Counter& there) { open->wait(), ++*there; },
      gate, counter);
  world().barrier();
  CHECK(*counter == 0);
  gate->set();
  world().quiesce();
  CHECK(*counter == 1);
}

TEST_CASE("other workers take a batch's later messages while one handler computes") {
  if (world().num_threads() == 1 || only_main_runs_handlers()) return;
  const Counter arrived = make_counter();
  const auto meet = [](const Counter& there) {
    ++*there;
    compute_until(*there, 2);
  };
  world().post(next_pe(), meet, arrived);
  world().post(next_pe(), meet, arrived);
  world().quiesce();
  CHECK(*arrived == 2);
}

TEST_CASE("messages are served while main and a task both stay in their own code") {
  if (only_main_runs_handlers()) return;
  const Counter counter = make_counter();
  std::atomic<std::uint64_t> started{0};
  Future<void> task = world().spawn([&] {
    ++started;
    compute_until(*counter, 1);
  });
  compute_until(started, 1);
  world().post(next_pe(), [](const Counter& there) { ++*there; }, counter);
  compute_until(*counter, 1);
  task.get();
  CHECK(*counter == 1);
}

TEST_CASE("a thread that the user made can quiesce while main is away") {
  if (only_main_runs_handlers()) return;
  const Counter counter = make_counter();
  world().post(next_pe(), [](const Counter& there) { ++*there; }, counter);
  std::thread([] { world().quiesce(); }).join();
  CHECK(*counter == 1);
}

TEST_SUITE_END();
