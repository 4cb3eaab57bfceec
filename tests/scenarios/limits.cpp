// Jobs that would take memory or stacks without end if nothing held them back.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using namespace std::chrono_literals;
using scenario::peak_resident;
using scenario::require;

using Parcel = std::array<std::uint64_t, 125>;

std::atomic<std::uint64_t> arrived{0};
std::atomic<std::uint64_t> arrived_sum{0};

void arrive(std::uint64_t number) {
  ++arrived;
  arrived_sum += number;
}

std::jthread set_after(Event& event, std::chrono::seconds delay) {
  return std::jthread([&event, delay] {
    std::this_thread::sleep_for(delay);
    event.set();
  });
}

/// Goes down the ranks to PE 0, which is slow.
void forward_down(Context& here, const Parcel& parcel) {
  if (here.my_pe() != 0) return here.team().post(here.my_pe() - 1, forward_down, parcel);
  for (const auto until = std::chrono::steady_clock::now() + 1us;
       std::chrono::steady_clock::now() < until;) {
  }
  arrive(parcel[0]);
}

// The kind, and how many budgets each sender moves. Prints the most that any PE grew by.
SCENARIO(floods) {
  const World world;
  const std::string& kind = arguments.at(0);
  constexpr std::size_t reply_size = std::size_t{1} << 20;
  const std::uint64_t count = std::stoull(arguments.at(1)) * world.config().buffer_budget /
                              (kind == "replies" ? reply_size : sizeof(Parcel));
  const Pe last = world.num_pes() - 1;
  const bool sends = kind != "chain" || world.my_pe() == last;
  // A network library fills pools of its own as it first connects and transfers.
  world.exec_am_all([](const std::string& text) { return text; }, std::string(20'000, 'w')).get();
  world.barrier();
  const std::uint64_t before = peak_resident();
  for (std::uint64_t i = 0; i < count && sends; ++i) {
    if (kind == "replies") {
      const auto take = [](std::uint64_t number, const std::string& text) {
        arrive(text.size() == reply_size ? number : 0);
      };
      world.post(
          0,
          [](decltype(take) taker, std::uint64_t number) {
            return reply_with(taker, number, std::string(reply_size, 'r'));
          },
          take, i);
    } else {
      world.post(kind == "chain" ? last : 0, forward_down, Parcel{i});
    }
  }
  world.quiesce();
  const std::uint64_t senders = kind == "chain" ? 1 : world.num_pes();
  require(world.all_reduce(arrived.load(), op::sum) == senders * count &&
              world.all_reduce(arrived_sum.load(), op::sum) == senders * (count * (count - 1) / 2),
          "every message ran once");
  const std::uint64_t growth = world.all_reduce(peak_resident() - before, op::max);
  if (world.my_pe() == 0) std::puts(std::to_string(growth).c_str());
}

std::size_t count_mappings() {
  std::ifstream maps("/proc/self/maps");
  return static_cast<std::size_t>(std::count(std::istreambuf_iterator(maps), {}, '\n'));
}

SCENARIO(queues_a_million_tasks) {
  const World world;
  const std::size_t before = count_mappings();
  for (std::uint64_t i = 0; i < 1'000'000; ++i) world.spawn([i] { arrive(i); }).detach();
  require(count_mappings() < before + 100, "queued tasks hold no stacks");
  world.wait_all();
  require(arrived == 1'000'000 && count_mappings() < before + 100, "a few stacks ran them all");
}

SCENARIO(many_wait_for_one_event) {
  const World world;
  static Event all_came;
  static const std::uint64_t count = std::stoull(arguments.at(0));
  world.barrier();
  for (std::uint64_t i = 0; i < count && world.my_pe() == 0; ++i) {
    world.post(1, [] { ++arrived == count ? all_came.set() : all_came.wait(); });
  }
}

// Each tenth handler passes through, and the others need nearly all the stacks.
SCENARIO(most_wait_for_the_last) {
  const World world;
  constexpr std::uint64_t count = 30'000;
  static Event all_came;
  for (std::uint64_t i = 0; i < count && world.my_pe() == 0; ++i) {
    world.post(1, [] {
      const std::uint64_t number = ++arrived;
      if (number == count) all_came.set();
      number % 10 == 0 ? sleep_for(1ms) : all_came.wait();
    });
  }
  world.quiesce();
  require(world.all_reduce(arrived.load(), op::sum) == count, "all ran");
}

// On PE 1 as many tasks wait as may, and then a flood of follow-ups wants a lock.
SCENARIO(many_want_a_lock_in_a_stall) {
  const World world;
  constexpr std::uint64_t count = 50'000;
  static Event is_over;
  static Mutex mutex;
  static constexpr auto wait = [] {
    is_over.wait();
    ++arrived;
  };
  const std::jthread timer = set_after(is_over, 4s);
  if (world.my_pe() == 0) sleep_for(1s);
  for (std::uint64_t i = 0; i < count; ++i) {
    if (world.my_pe() == 1) {
      world.spawn(wait).detach();
      continue;
    }
    world.post(0, [](Context& context) {
      context.team().post(1, [] {
        const std::lock_guard lock(mutex);
        wait();
      });
    });
  }
  world.quiesce();
  require(world.all_reduce(arrived.load(), op::sum) == 2 * count, "all ran");
}

// Far more tasks or handlers than there are stacks wait for something that takes two seconds.
SCENARIO(many_wait_for_a_while) {
  const World world;
  constexpr std::uint64_t count = 100'000;
  static Event is_over;
  const auto wait = [] {
    is_over.wait();
    ++arrived;
  };
  const std::jthread timer = set_after(is_over, 2s);
  for (std::uint64_t i = 0; i < count; ++i) {
    if (arguments.at(0) == "tasks") {
      world.spawn(wait).detach();
    } else {
      world.post(1 - world.my_pe(), wait);
    }
  }
  world.quiesce();
  require(arrived == count, "all ran");
}

}  // namespace
