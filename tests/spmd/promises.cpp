#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

TEST_SUITE_BEGIN("promises");

TEST_CASE("a promise is set from a task, a handler or a thread, before or after the wait") {
  Promise<std::unique_ptr<int>> early;
  early.set_value(std::make_unique<int>(1));
  CHECK(*early.get_future().get() == 1);

  Promise<std::string> by_thread;
  Future<std::string> text = by_thread.get_future();
  const std::jthread setter([&] { by_thread.set_value("two"); });
  CHECK(text.get() == "two");

  Promise<void> by_task;
  Future<int> after = by_task.get_future().then([] { return 3; });
  world().spawn([moved = std::move(by_task)]() mutable { moved.set_value(); }).detach();
  CHECK(after.get() == 3);

  const auto by_handler = make_darc<Promise<Pe>>(world());
  Future<Pe> source = by_handler->get_future();
  world().post(
      next_pe(), [](const Darc<Promise<Pe>>& own, Pe pe) { own->set_value(pe); }, by_handler, me());
  CHECK(source.get() == previous_pe());
}

TEST_CASE("a promise passes on an exception, is set once, and says if it was dropped") {
  Promise<int> failed;
  Future<int> future = failed.get_future();
  CHECK_FAILS(Error, "has given its future", failed.get_future());
  CHECK_FAILS(Error, "null", failed.set_exception(nullptr));
  failed.set_exception(std::make_exception_ptr(std::range_error("too far")));
  CHECK_FAILS(Error, "set already", failed.set_value(1));
  CHECK_FAILS(std::range_error, "too far", future.get());

  future = Promise<int>().get_future();
  CHECK_FAILS(Error, "dropped", future.get());
  Promise<int> replaced;
  future = replaced.get_future();
  replaced = Promise<int>();
  CHECK_FAILS(Error, "dropped", future.get());
  // With nobody to hear of it, the job goes on.
  Promise<int>().get_future().detach();
}

TEST_CASE("when_all of several types leaves out void, and throws the first exception") {
  auto all = when_all(world().exec_am_pe(next_pe(), [] { return me(); }), world().spawn([] {}),
                      world().spawn([] { return std::string("b"); }));
  static_assert(std::same_as<decltype(all), Future<std::tuple<Pe, std::string>>>);
  CHECK((all.get() == std::tuple(next_pe(), std::string("b"))));

  Promise<int> first;
  Promise<void> second;
  auto both = when_all(first.get_future(), second.get_future());
  second.set_exception(std::make_exception_ptr(std::range_error("second")));
  CHECK_FALSE(both.ready());
  first.set_exception(std::make_exception_ptr(std::range_error("first")));
  CHECK_FAILS(std::range_error, "first", both.get());

  Future<int> kept = world().spawn([] { return 1; });
  CHECK_FAILS(Error, "", when_all(kept, Future<void>()));
  CHECK(kept.get() == 1);
}

TEST_CASE("wait_any gives each future once, as it becomes ready") {
  constexpr std::size_t count = 50;
  std::vector<Promise<std::size_t>> promises(count);
  std::vector<Future<std::size_t>> futures;
  futures.reserve(count);
  for (auto& promise : promises) futures.push_back(promise.get_future());
  for (std::size_t turn = 0; turn < count; ++turn) {
    const std::size_t next = turn * 7 % count;
    Future<void> set = world().spawn([&promises, next] { promises[next].set_value(next); });
    CHECK(wait_any(futures) == next);
    CHECK(futures[next].get() == next);
    set.get();
  }
  CHECK_FAILS(Error, "wait_any", wait_any(futures));
}

TEST_CASE("wait_any misses none of many replies that race with it") {
  std::vector<Future<int>> futures(8);
  int sum = 0;
  for (int sent = 0; sent < 1000; ++sent) {
    const std::size_t at = sent < 8 ? sent : wait_any(futures);
    if (futures[at].valid()) sum += futures[at].get();
    futures[at] = world().exec_am_pe(sent % pes(), [] { return 1; });
  }
  for (Future<int>& future : futures) sum += future.get();
  CHECK(sum == 1000);
}

TEST_SUITE_END();
