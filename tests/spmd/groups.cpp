// Ways to gather work: chained futures, task groups, message groups, replies and scratch state.
#include <atomic>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

using Counter = Darc<std::atomic<std::size_t>>;

constexpr auto add = [](const Counter& counter, std::size_t amount) { *counter += amount; };
constexpr auto fussy = [](int x) {
  return x < 0 ? throw std::runtime_error("bad " + std::to_string(x)) : x;
};

std::string note_pe(Context& here, const std::string& path) {
  return path + std::to_string(here.my_pe());
}

Reply<std::string> volley(Context& here, const std::string& path, int left) {
  if (left == 1) return reply_with(note_pe, note_pe(here, path));
  return reply_with(volley, note_pe(here, path), left - 1);
}

/// The messages that all PEs sent while they ran `action`, replies included.
template <class Action>
std::uint64_t messages_of(Action action) {
  const std::uint64_t before = world().stats().messages_sent;
  world().barrier();
  action();
  world().quiesce();
  return world().all_reduce(world().stats().messages_sent - before, op::sum);
}

}  // namespace

TEST_SUITE_BEGIN("groups");

TEST_CASE("then runs as a task, unwraps futures and passes errors on") {
  Future<std::string> text =
      world()
          .exec_am_pe(next_pe(), fussy, 2)
          .then([](int x) { return world().exec_am_pe(next_pe(), fussy, x + 1); })
          .then([owned = std::make_unique<int>(10)](int x) {
            return yield(), std::to_string(x * *owned);
          });
  CHECK(text.get() == "30");
  CHECK(world().spawn([] {}).then([] { return 4; }).get() == 4);
  CHECK_FAILS(
      RemoteError, "bad -1",
      world().exec_am_pe(next_pe(), fussy, -1).then([](int) { FAIL_CHECK("it ran"); }).get());

  std::atomic<bool> ran{false};
  world().exec_am_pe(next_pe(), [] {}).then([&] { ran = true; }).detach();
  world().wait_all();
  CHECK(ran);
}

// For ThreadSanitizer, which reports an exception whose last owner is the thread that stored it.
TEST_CASE("errors reach a caller from whichever worker takes the reply") {
  for (int i = 0; i < 2000; ++i)
    CHECK_FAILS(RemoteError, "bad -1", world().exec_am_pe(next_pe(), fussy, -1).get());
}

TEST_CASE("when_all keeps the order, and throws the first error") {
  const auto all = [](const std::vector<int>& values) {
    std::vector<Future<int>> futures;
    for (const int value : values)
      futures.push_back(world().exec_am_pe(futures.size() % pes(), fussy, value));
    return when_all(std::move(futures));
  };
  CHECK(all({3, 1, 2}).get() == std::vector{3, 1, 2});
  CHECK(all({}).get().empty());
  CHECK_FAILS(RemoteError, "bad -2", all({1, -2, -3}).get());
}

TEST_CASE("a future made from a borrowing one borrows too") {
  const AtomicArray<int> array(world(), pes());
  array.batch_add({me()}, 7).get();
  world().barrier();
  std::array<int, 1> target{};
  std::vector<Future<void>> loads;
  loads.push_back(array.batch_load_into({next_pe()}, target).then([] {}));
  when_all(std::move(loads)).detach();
  CHECK(target[0] == 7);
}

TEST_CASE("a task group waits for its own work alone, in a handler too") {
  const auto counter = make_darc<std::atomic<std::size_t>>(world(), 0);
  const auto gate = make_darc<Event>(world());
  world().post(me(), [](const Darc<Event>& open) { open->wait(); }, gate);
  const auto work = [](Context& here, const Counter& there) {
    const std::size_t before =
        here.team()
            .exec_am_pe(
                here.source_pe(), [](const Counter& c) { return c->load(); }, there)
            .get();
    TaskGroup group(here.team());
    for (int i = 0; i < 1000; ++i) group.post(here.source_pe(), add, there, 1);
    group.post_all([] { return "a result that is dropped, and need not travel"; });
    auto one = group.exec_am_pe(0, fussy, 1);
    auto all = group.exec_am_all([] { sleep_for(std::chrono::milliseconds(1)); });
    auto task = group.spawn([] { return sleep_for(std::chrono::milliseconds(1)), 2; });
    group.wait_all();
    CHECK((state_of(one).ready() && state_of(all).ready() && state_of(task).ready()));
    all.get();
    return before + one.get() + task.get();
  };
  CHECK(world().exec_am_pe(next_pe(), work, counter).get() == 3);
  CHECK(*counter == 1000);
  gate->set();
}

TEST_CASE("an AmGroup sends mixed members in few messages, and only on exec") {
  const auto counter = make_darc<std::atomic<std::size_t>>(world(), 0);
  const std::size_t count = 25'000;
  AmGroup group(world());
  for (std::size_t i = 0; i < count; i += 2) {
    group.add_am_pe(next_pe(), add, counter, 1);
    group.add_am_pe(
        next_pe(),
        [](const Counter& there, const std::string& text) { return *there += text.size(); },
        counter, "ab");
  }
  world().barrier();
  CHECK(*counter == 0);
  const std::size_t most = world().config().am_group_batch_size;
  CHECK(messages_of([&] { group.exec().get(); }) == 2 * pes() * ((count + most - 1) / most));
  CHECK(*counter == count / 2 * 3);
  world().barrier();

  group.add_am_pe(me(), fussy, -4);
  group.add_am_all(add, counter, 1);
  CHECK_FAILS(Error, "there is no PE", group.add_am_pe(pes(), fussy, 1));
  CHECK_FAILS(RemoteError, "bad -4", group.exec().get());
  group.exec().get();
  world().barrier();
  CHECK(*counter == count / 2 * 3 + pes());
}

TEST_CASE("a typed group gives results in the order added, and sends what is shared once") {
  const auto label = [](Context& here, std::string&& shared, std::size_t i) {
    return std::pair(std::string(std::move(shared)).size() + i, here.my_pe());
  };
  auto group = typed_am_group(world(), label, std::string(1000, 's'));
  const std::size_t count = 21'000;
  const auto target = [](std::size_t i) { return i % 7 == 0 ? i % pes() : me(); };
  for (std::size_t i = 0; i < count; ++i) group.add_am_pe(target(i), i);
  const std::uint64_t bytes_before = world().stats().bytes_sent;
  const auto results = group.exec().get();
  CHECK(results.size() == count);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < results.size(); ++i)
    wrong += results[i] == std::pair(1000 + i, target(i)) ? 0 : 1;
  CHECK(wrong == 0);
  CHECK(world().stats().bytes_sent - bytes_before < 100 * count);
  CHECK(group.exec().get().empty());

  const auto counter = make_darc<std::atomic<std::size_t>>(world(), 0);
  auto adds = typed_am_group(world(), add, counter);
  for (int i = 0; i < 10; ++i) adds.add_am_pe(me(), i);
  CHECK_FAILS(Error, "does not fit", adds.add_am_pe(me(), -1));
  adds.exec().get();
  CHECK(*counter == 45);
  auto failing = typed_am_group(world(), +fussy);
  failing.add_am_pe(next_pe(), -5);
  CHECK_FAILS(RemoteError, "bad -5", failing.exec().get());
}

TEST_CASE("reply_with runs back on the sender, as often as it is passed on") {
  const std::string here = std::to_string(me());
  const std::string there = std::to_string(next_pe());
  CHECK(world().exec_am_pe(next_pe(), volley, "", 1).get() == there + here);
  CHECK(world().exec_am_pe(next_pe(), volley, "", 2).get() == there + here + there);
  const std::vector<std::string> all = world().exec_am_all(volley, "", 1).get();
  for (Pe pe = 0; pe < pes(); ++pe) CHECK(all[pe] == std::to_string(pe) + here);
  CHECK_FAILS(RemoteError, "bad -6",
              world().exec_am_pe(next_pe(), [] { return reply_with(fussy, -6); }).get());

  const auto counter = make_darc<std::atomic<std::size_t>>(world(), 0);
  const auto add_back = [](const Counter& sent) { return reply_with(add, sent, 1); };
  TaskGroup(world()).post(next_pe(), add_back, counter);
  CHECK(*counter == 1);
  world().post(next_pe(), add_back, counter);
  world().quiesce();
  CHECK(*counter == 2);
}

TEST_CASE("PerWorker gives each thread a value of its own, a user's too") {
  PerWorker<std::size_t> counts(world(), 0);
  const std::size_t runtime_threads = std::ranges::distance(counts);
  std::thread user([&] {
    for (int i = 0; i < 1000; ++i) ++counts.local();
  });
  world().parallel_for(0, 100'000, [&](int) { ++counts.local(); });
  user.join();
  CHECK(std::accumulate(counts.begin(), counts.end(), std::size_t{0}) == 101'000);
  CHECK(std::ranges::distance(counts) == runtime_threads + 1);
}

TEST_SUITE_END();
