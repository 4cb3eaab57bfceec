#include <array>
#include <atomic>
#include <cstdint>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

int twice(int value) { return 2 * value; }

struct Scale {
  int factor;
  int operator()(int value) const { return factor * value; }
};

/// Calls the caller back and waits, `levels` deep.
int bounce(Context& here, int levels) {
  return levels == 0 ? 0 : 1 + here.team().exec_am_pe(here.source_pe(), bounce, levels - 1).get();
}

std::string pattern(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(i * 31 + size);
  return bytes;
}

}  // namespace

TEST_SUITE_BEGIN("messages");

TEST_CASE("requests share batches again after some that were each waited for") {
  const auto twice = [](int value) { return 2 * value; };
  for (int i = 0; i < 5; ++i) CHECK(world().exec_am_pe(next_pe(), twice, i).get() == 2 * i);
  world().quiesce();
  // On one PE the replies would be counted too.
  if (me() != 0 || pes() == 1) return;
  CHECK(world().exec_am_pe(next_pe(), twice, 1).get() == 2);
  const std::uint64_t before = world().stats().batches_sent;
  std::vector<Future<int>> futures(1000);
  for (Future<int>& future : futures) future = world().exec_am_pe(next_pe(), twice, 3);
  for (Future<int>& future : futures) CHECK(future.get() == 6);
  CHECK(world().stats().batches_sent - before < 500);
}

TEST_CASE("lone requests of every small size carry their handles, wait and throw") {
  const Team team = world().split(0);
  const auto first = make_darc<Pe>(world(), me());
  const auto second = make_darc<Pe>(team, me() + 100);
  const auto echo = [](std::string text) { return text; };
  const auto sum = [](const Darc<Pe>& b, const Darc<Pe>& a, const std::string& text) {
    if (text.size() % 2 == 0) yield();
    return *a + 2 * *b + text.size();
  };
  const auto give_back = [](Darc<Pe> handle) { return handle; };
  const auto refuse = [](const std::string& text) -> int { throw std::runtime_error(text); };
  for (std::size_t size = 0; size < 130; ++size) {
    const Team& on = size % 3 == 0 ? team : world();
    CHECK(on.exec_am_pe(next_pe(), echo, pattern(size)).get() == pattern(size));
    CHECK(on.exec_am_pe(next_pe(), sum, second, first, pattern(size)).get() ==
          3 * next_pe() + 200 + size);
    CHECK(*on.exec_am_pe(next_pe(), give_back, second).get() == me() + 100);
    CHECK_THROWS_AS(on.exec_am_pe(next_pe(), refuse, std::string(size, 'x')).get(), RemoteError);
  }
}

TEST_CASE(
    "lone requests and replies of plain values arrive whole, on either side of a cache line") {
  const auto check = []<std::size_t Size>(std::array<char, Size> bytes) {
    const auto echo = [](std::array<char, Size> same) { return same; };
    // The first may not yet be taken for a lone one.
    for (int turn = 0; turn < 3; ++turn) {
      std::iota(bytes.begin(), bytes.end(), static_cast<char>(turn + 1));
      CHECK((world().exec_am_pe(next_pe(), echo, bytes).get() == bytes));
    }
  };
  // A token comes before them.
  constexpr std::size_t most = detail::PlainMessage::capacity - sizeof(detail::OpToken);
  check(std::array<char, 1>{});
  check(std::array<char, most - 1>{});
  check(std::array<char, most>{});
  check(std::array<char, most + 1>{});
}

TEST_CASE("lone requests that nobody waits for all run, and are counted") {
  const auto counter = make_darc<std::atomic<std::size_t>>(world(), 0);
  const auto count = [](const Darc<std::atomic<std::size_t>>& there) { ++*there; };
  constexpr std::size_t requests = 300;
  world().quiesce();
  const Stats before = world().stats();
  world().barrier();
  for (std::size_t i = 0; i < requests; ++i) {
    world().exec_am_pe(next_pe(), count, counter).detach();
    yield();
  }
  world().quiesce();
  const Stats after = world().stats();
  world().barrier();
  CHECK(*counter == requests);
  CHECK(after.messages_sent - before.messages_sent == 2 * requests);
  CHECK(after.messages_received - before.messages_received == 2 * requests);
}

TEST_CASE("a lambda, a function and a function object are handlers") {
  CHECK(world().exec_am_pe(next_pe(), [](int x) { return x * x; }, 7).get() == 49);
  CHECK(world().exec_am_pe(next_pe(), twice, 7).get() == 14);
  CHECK(world().exec_am_pe(next_pe(), &twice, 8).get() == 16);
  CHECK(world().exec_am_pe(next_pe(), Scale{3}, 7).get() == 21);
  CHECK(world().exec_am_pe(me(), []() noexcept { return 5; }).get() == 5);
}

TEST_CASE("the context says where a handler runs and who sent it") {
  const auto describe = [](Context& here) {
    return std::array{here.my_pe(), here.source_pe(), here.num_pes(), here.team().my_pe(),
                      here.world().my_pe()};
  };
  for (Pe pe = 0; pe < pes(); ++pe) {
    CHECK(world().exec_am_pe(pe, describe).get() == std::array{pe, me(), pes(), pe, pe});
  }
}

TEST_CASE("exec_am_all gives results by rank, and post_all reaches every PE") {
  std::vector<Pe> ranks(pes());
  std::iota(ranks.begin(), ranks.end(), Pe{100});
  CHECK(
      world().exec_am_all([](Context& here, Pe base) { return base + here.my_pe(); }, 100).get() ==
      ranks);

  const auto calls = make_darc<std::atomic<std::size_t>>(world(), 0);
  const auto count = [](const Darc<std::atomic<std::size_t>>& counter) { ++*counter; };
  world().exec_am_all(count, calls).get();
  world().post_all(count, calls);
  world().quiesce();
  CHECK(*calls == 2 * pes());
}

TEST_CASE("arguments are converted to the parameters, or refused before anything is sent") {
  const auto join = [](const std::string& a, std::string&& b, double c) {
    return a + b + std::to_string(int(2 * c));
  };
  CHECK(world().exec_am_pe(next_pe(), join, "a", std::string_view("b"), 4).get() == "ab8");

  const auto never = [](std::uint8_t) { FAIL_CHECK("a refused message ran"); };
  CHECK_FAILS(Error, "256 does not fit", world().post(next_pe(), never, 256));
  CHECK_FAILS(Error, "-1 does not fit", world().exec_am_pe(next_pe(), never, -1));
  CHECK_FAILS(Error, "does not fit", world().exec_am_all(never, 1e9));
  CHECK_FAILS(Error, "there is no PE " + std::to_string(pes()), world().post(pes(), never, 1));
  CHECK_FAILS(Error, "there is no PE -1", world().exec_am_pe(static_cast<Pe>(-1), never, 1));
}

TEST_CASE("a handler that returns a future gives that future's result") {
  const auto forward = [](Context& here, int x) {
    return here.team().exec_am_pe((here.my_pe() + 1) % here.num_pes(), twice, x);
  };
  Future<int> result = world().exec_am_pe(next_pe(), forward, 21);
  CHECK(result.get() == 42);
}

TEST_CASE("a handler's exception reaches the waiter with its text and PE") {
  const auto fussy = [](int x) {
    return x % 3 == 0 ? throw std::runtime_error("bad " + std::to_string(x)) : x;
  };
  std::vector<Future<int>> results;
  for (int x = 0; x < 30; ++x) results.push_back(world().exec_am_pe(next_pe(), fussy, x));
  for (int x = 0; x < 30; ++x) {
    try {
      const int result = results[x].get();
      CHECK((result == x && x % 3 != 0));
    } catch (const RemoteError& error) {
      CHECK(error.pe() == next_pe());
      CHECK(std::string(error.what()).ends_with("bad " + std::to_string(x)));
    }
  }
  CHECK_FAILS(RemoteError, "not a std::exception",
              world().exec_am_pe(next_pe(), [] { throw 1; }).get());
  const auto last_throws = [](Context& here) {
    if (here.my_pe() + 1 == here.num_pes()) throw std::runtime_error("only the last");
  };
  CHECK_FAILS(RemoteError, "only the last", world().exec_am_all(last_throws).get());
}

TEST_CASE("a chain of handlers that waits at each of 1,000 levels completes") {
  CHECK(world().exec_am_pe(next_pe(), bounce, 1000).get() == 1000);
}

TEST_CASE("messages arrive intact on either side of each size at which the protocol changes") {
  const auto echo = [](const std::string& bytes) {
    return bytes == pattern(bytes.size()) ? bytes : "corrupt";
  };
  for (const std::size_t edge :
       {std::size_t{64}, std::size_t{256}, std::size_t{4096}, std::size_t{16384},
        std::size_t{65536}, world().config().am_size_threshold + 64, std::size_t{1} << 20}) {
    std::vector<Future<std::string>> replies;
    const std::size_t step = edge > 200'000 ? 32 : 1;
    for (std::size_t size = edge - 64; size <= edge + 8; size += step) {
      replies.push_back(world().exec_am_pe(next_pe(), echo, pattern(size)));
      if (size % 2 == 0) replies.back().wait();  // alone in a batch, and among others
    }
    for (std::size_t i = 0; i < replies.size(); ++i)
      CHECK((replies[i].get() == pattern(edge - 64 + i * step)));
  }
}

TEST_CASE("a run of requests and replies of all short sizes arrives intact") {
  using Tagged = std::pair<std::optional<std::uint16_t>, std::string>;
  const auto tagged = [](std::size_t i) {
    return Tagged(i % 3 == 0 ? std::nullopt : std::optional<std::uint16_t>(i), pattern(i % 300));
  };
  const auto own = make_darc<int>(world(), 1);
  const auto echo = [](const Darc<int>& there, const Tagged& given) {
    return *there == 1 ? given : Tagged();
  };
  std::vector<Future<Tagged>> replies(1500);
  for (std::size_t i = 0; i < replies.size(); ++i)
    replies[i] = world().exec_am_pe(i % pes(), echo, own, tagged(i));
  for (std::size_t i = 0; i < replies.size(); ++i) CHECK((replies[i].get() == tagged(i)));
}

TEST_CASE("an empty argument and an empty result arrive") {
  CHECK(world()
            .exec_am_pe(
                next_pe(), [](const std::vector<int>& none) { return none; }, std::vector<int>())
            .get()
            .empty());
}

TEST_CASE("mixed handlers, some of which suspend, each run once") {
  using Total = Darc<std::atomic<std::uint64_t>>;
  constexpr std::uint64_t count = 20'000;
  const auto total = make_darc<std::atomic<std::uint64_t>>(world(), 0);
  const auto add = [](const Total& sum, std::uint64_t x) { *sum += x; };
  const auto add_later = [](Total sum, std::uint64_t x) {  // NOLINT(*-value-param)
    if (x % 7 == 0) yield();
    *sum += x;
  };
  const auto add_sized = [](const Total& sum, const std::vector<std::uint64_t>& xs) {
    *sum += xs.back();
  };
  for (std::uint64_t x = 1; x <= count; ++x) {
    if (x / 5 % 3 == 0) world().post(next_pe(), add, total, x);
    if (x / 5 % 3 == 1) world().post(next_pe(), add_later, total, x);
    if (x / 5 % 3 == 2) world().post(next_pe(), add_sized, total, std::vector(1 + x % 4, x));
  }
  world().quiesce();
  CHECK(*total == count * (count + 1) / 2);
}

TEST_CASE("many small messages share batches") {
  constexpr std::uint64_t count = 100'000;
  static std::atomic<std::uint64_t> runs{0};
  const Stats before = world().stats();
  world().barrier();
  for (std::uint64_t i = 0; i < count; ++i) world().post(next_pe(), [] { ++runs; });
  world().quiesce();
  const Stats after = world().stats();
  CHECK(runs == count);
  CHECK(after.messages_sent - before.messages_sent == count);
  CHECK(after.messages_received - before.messages_received == count);
  CHECK(after.batches_sent - before.batches_sent < count / 20);
}

TEST_CASE("a future can be polled, timed, moved and detached") {
  const auto gate = make_darc<Event>(world());
  Future<int> held =
      world().exec_am_pe(me(), [](const Darc<Event>& open) { return open->wait(), 9; }, gate);
  CHECK_FALSE(held.ready());
  CHECK_FALSE(held.wait_for(std::chrono::milliseconds(2)));
  gate->set();
  while (!held.ready()) {
  }
  Future<int> moved = std::move(held);
  CHECK(moved.get() == 9);
  CHECK_FALSE(moved.valid());
  CHECK_FAILS(Error, "empty", moved.get());

  const auto done = make_darc<Event>(world());
  world().exec_am_pe(next_pe(), [](const Darc<Event>& event) { event->set(); }, done).detach();
  done->wait();
}

TEST_SUITE_END();
