#include <array>
#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

using Counter = Darc<std::atomic<std::size_t>>;
using Block = std::array<char, 1000>;

constexpr std::size_t flood_size = 20'000;

void consume_slowly(const Counter& counter, const Block& /*block*/) {
  const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(3);
  while (std::chrono::steady_clock::now() < until) {
  }
  ++*counter;
}

/// Runs a flood of 20 MB from each PE, and checks that it never took much message memory.
template <class Flood>
void check_bounded(Flood flood) {
  // A flood that fits in the budget would prove nothing.
  REQUIRE(4 * world().config().buffer_budget < flood_size * sizeof(Block));
  const Stats before = world().stats();
  flood();
  world().quiesce();
  const std::uint64_t bound = world().config().buffer_budget + (std::size_t{1} << 20);
  CHECK(world().stats().heap_peak <= std::max(before.heap_peak, before.heap_used + bound));
}

}  // namespace

TEST_SUITE_BEGIN("flow_control");

TEST_CASE("senders wait for a slow receiver") {
  const auto counter = make_darc<std::atomic<std::size_t>>(world(), 0);
  const std::uint64_t waits_before = world().stats().credit_waits;
  std::size_t sent = 0;
  check_bounded([&] {
    for (; sent < flood_size; ++sent) world().post(0, consume_slowly, counter, Block{});
    // Where sending is the slower side, as under a sanitizer, the receiver is slowed further.
    const auto dawdle = [](const Counter& there, const Block& /*block*/) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      ++*there;
    };
    for (; me() == 1 && world().stats().credit_waits == waits_before && sent < 2 * flood_size;
         ++sent) {
      world().post(0, dawdle, counter, Block{});
    }
  });
  const std::size_t total = world().all_reduce(sent, op::sum);
  CHECK(*counter == (me() == 0 ? total : 0));
  CHECK((me() != 1 || world().stats().credit_waits > waits_before));
}

TEST_CASE("a slow PE at the end of a chain slows its start") {
  const auto counter = make_darc<std::atomic<std::size_t>>(world(), 0);
  const auto forward = [](Context& here, const Counter& there, const Block& block) {
    here.team().post(0, consume_slowly, there, block);
  };
  check_bounded([&] {
    for (std::size_t i = 0; i < flood_size; ++i) world().post(next_pe(), forward, counter, Block{});
  });
  CHECK(*counter == (me() == 0 ? flood_size * pes() : 0));
}

TEST_CASE("one handler that floods is slowed too") {
  const auto counter = make_darc<std::atomic<std::size_t>>(world(), 0);
  const auto flood = [](Context& here, const Counter& there) {
    for (std::size_t i = 0; i < flood_size; ++i)
      here.team().post(0, consume_slowly, there, Block{});
  };
  check_bounded([&] { world().post(next_pe(), flood, counter); });
  CHECK(*counter == (me() == 0 ? flood_size * pes() : 0));
}

TEST_CASE("small requests with large replies stay bounded") {
  check_bounded([] {
    std::vector<Future<std::string>> replies(1000);
    for (auto& reply : replies)
      reply = world().exec_am_pe(next_pe(), [] { return std::string(20'000, 'r'); });
    for (auto& reply : replies) CHECK(reply.get().size() == 20'000);
  });
}

TEST_CASE("thousands of handlers that each wait for another PE all finish") {
  const auto counter = make_darc<std::atomic<std::size_t>>(world(), 0);
  const auto ask_back = [](Context& here, const Counter& there) {
    *there += here.team().exec_am_pe(here.source_pe(), [] { return 1; }).get();
  };
  for (std::size_t i = 0; i < flood_size; ++i) world().post(next_pe(), ask_back, counter);
  world().quiesce();
  CHECK(*counter == flood_size);
}

TEST_CASE("tasks that handlers spawn do not pile up") {
  static std::atomic<std::int64_t> queued{0};
  static std::atomic<bool> piled_up{false};
  const auto spawn_one = [](Context& here, std::uint64_t /*padding*/) {
    if (++queued > 100'000) piled_up = true;
    here.world().spawn([] { --queued; }).detach();
  };
  for (std::uint64_t i = 0; i < 300'000; ++i) world().post(next_pe(), spawn_one, i);
  world().quiesce();
  CHECK_FALSE(piled_up);
}

TEST_SUITE_END();
