#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;
using namespace std::chrono_literals;

namespace {

int fibonacci(int n) {
  if (n < 2) return n;
  Future<int> other = world().spawn([n] { return fibonacci(n - 1); });
  return fibonacci(n - 2) + other.get();
}

}  // namespace

TEST_SUITE_BEGIN("tasks");

TEST_CASE("a task gives its result or its own exception") {
  CHECK(fibonacci(16) == 987);
  CHECK(*world()
             .spawn([held = std::make_unique<int>(4)]() mutable { return std::move(held); })
             .get() == 4);
  CHECK_FAILS(std::domain_error, "mine",
              world().spawn([] { throw std::domain_error("mine"); }).get());
}

TEST_CASE("what a task captured is destroyed before its future is ready") {
  const auto shared = std::make_shared<int>();
  const Future<void> task = world().spawn([shared] {});
  task.wait();
  CHECK(shared.use_count() == 1);
}

TEST_CASE("a task runs while main stays in its own code") {
  std::atomic<bool> ran{false};
  Future<void> task = world().spawn([&] { ran = true; });
  while (!ran) std::this_thread::yield();
  task.get();
}

TEST_CASE("more tasks than a worker admits at once can wait for the last of them") {
  constexpr int count = 5000;
  std::atomic<int> started{0};
  Event all_started;
  for (int i = 0; i < count; ++i) {
    world().spawn([&] { ++started == count ? all_started.set() : all_started.wait(); }).detach();
  }
  world().wait_all();
  CHECK(started == count);
}

TEST_CASE("a task that waits for its own child gets a result, a wait or an exception from it") {
  const std::function<int(int)> descend = [&](int depth) {
    if (depth == 0) throw std::runtime_error("the bottom");
    if (depth % 7 == 0) yield();
    try {
      return world().spawn([&, depth] { return descend(depth - 1); }).get() + 1;
    } catch (const std::runtime_error&) {
      return world().spawn([] { return std::current_exception() ? 1000 : 0; }).get();
    }
  };
  CHECK(descend(500) == 499);
}

TEST_CASE("parallel_for visits each index once under every schedule") {
  for (const Schedule schedule : {Schedule::fixed, Schedule::dynamic, Schedule::guided,
                                  Schedule::work_stealing, Schedule::chunk(7)}) {
    for (const int count : {0, 1, 2, 1001}) {
      std::vector<std::atomic<int>> visits(count);
      world().parallel_for(-5, count - 5, [&](int i) { ++visits.at(i + 5); }, schedule);
      CHECK(std::count(visits.begin(), visits.end(), 1) == count);
    }
  }
  world().parallel_for(3, std::size_t{2}, [](std::size_t) { FAIL_CHECK("the range is empty"); });
  CHECK_FAILS(Error, "at least 1", Schedule::chunk(0));
}

TEST_CASE("parallel_for uses every worker") {
  const std::size_t workers = world().num_threads();
  std::atomic<std::size_t> inside{0};
  world().parallel_for(
      0, workers,
      [&](std::size_t) {
        ++inside;
        while (inside < workers) std::this_thread::yield();
      },
      Schedule::fixed);
  CHECK(inside == workers);
}

TEST_CASE("a parallel_for may nest, send and throw") {
  std::atomic<int> total{0};
  world().parallel_for(0, 10, [&](int i) {
    world().parallel_for(0, 10, [&](int j) {
      total += world().exec_am_pe(next_pe(), [](int x) { return x; }, 10 * i + j).get();
    });
  });
  CHECK(total == 4950);
  CHECK_FAILS(std::range_error, "at 77", world().parallel_for(0, 100, [](int i) {
    if (i == 77) throw std::range_error("at 77");
  }));
}

TEST_CASE("sleep_for lasts at least its span and lets other tasks run") {
  std::atomic<bool> other_ran{false};
  world()
      .spawn([&] {
        world().spawn([&] { other_ran = true; }).detach();
        do {
          const auto start = std::chrono::steady_clock::now();
          sleep_for(2ms);
          CHECK(std::chrono::steady_clock::now() - start >= 2ms);
        } while (!other_ran);
      })
      .get();
}

TEST_SUITE_END();
