// Jobs for LAMELLAR_HANDLER_THREAD=main.
#include <atomic>
#include <numeric>
#include <thread>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using namespace std::chrono_literals;
using scenario::next_pe;
using scenario::require;

const std::thread::id main_thread = std::this_thread::get_id();
bool main_is_computing = false;
std::vector<int> received;

void receive(int number) {
  require(std::this_thread::get_id() == main_thread && !main_is_computing,
          "it runs inside a call of main's");
  received.push_back(number);
}

SCENARIO(handlers_share_plain_data) {
  const World world;
  const HashMap<int, int> map(world);
  const AtomicArray<int> array(world, world.num_pes());
  constexpr int rounds = 10;
  constexpr int count = 20'000;
  for (int round = 0; round < rounds; ++round) {
    for (int i = 0; i < count; ++i) {
      world.post(
          next_pe(world), [](Context& here, int number) { here.team().post(0, receive, number); },
          i);
      map.post_visit(i, [](int&, int number) { receive(number); }, i);
      array.post(op::add, next_pe(world), 1);
    }
    main_is_computing = true;
    std::this_thread::sleep_for(5ms * world.my_pe());
    main_is_computing = false;
  }
  world.quiesce();
  require(world.all_reduce(received.size(), op::sum) == world.num_pes() * 2 * rounds * count,
          "all ran once");
  require(array.load(0).get() == rounds * count, "the array's posts ran once");
}

// PE 0 computes until PE 1 has finished operations that it sent after, and among, messages.
SCENARIO(arrays_progress_beside_waiting_handlers) {
  const World world;
  const AtomicArray<int> atomic(world, 2);
  const GlobalLockArray<int> locked(world, 2);
  const Matrix<double> matrix(world, 2, 2);
  const SharedMemoryRegion<int> finished(world, 1);
  main_is_computing = world.my_pe() == 0;
  constexpr int count = 3000;
  if (world.my_pe() == 0) {
    std::atomic_ref(finished.local()[0]).store(1);
    while (std::atomic_ref(finished.local()[0]).load() != 2) std::this_thread::sleep_for(1ms);
    main_is_computing = false;
  } else {
    while (finished.fetch_add(0, 0, 0).get() != 1) {
    }
    for (int i = 0; i < count; ++i) {
      world.post(0, receive, i);
      require(atomic.fetch_add(0, 1).get() == i, "the element counts up");
    }
    locked.add(0, 5).get();
    matrix.put_block(0, 0, 1, 1, {2.0}).get();
    require(locked.sum().get() == 5 && matrix.get_block(0, 0, 1, 1).get().front() == 2.0,
            "both are served");
    finished.swap(0, 0, 2).get();
  }
  world.quiesce();
  require(std::ssize(received) == (world.my_pe() == 0 ? count : 0), "the messages waited for main");
}

// PE 0 computes until PE 1 has had to wait, or has sent far more than the budget.
SCENARIO(lone_requests_wait_for_a_pe_that_starts_none) {
  const World world;
  const SharedMemoryRegion<int> released(world, 1);
  constexpr int most = 1'000'000;
  std::atomic<int> sent{0};
  const auto has_waited = [&] { return world.stats().credit_waits != 0; };
  if (world.my_pe() == 0) {
    while (std::atomic_ref(released.local()[0]).load() == 0) std::this_thread::sleep_for(1ms);
  } else {
    std::atomic<bool> is_over{false};
    std::thread watcher([&] {
      while (!has_waited() && sent != most) std::this_thread::sleep_for(1ms);
      is_over = true;
      released.swap(0, 0, 1).get();
    });
    for (; !is_over && sent != most; ++sent) {
      world.exec_am_pe(0, receive, 0).detach();
      yield();
    }
    watcher.join();
    require(sent != most, "the sender is held back");
  }
  world.quiesce();
  require(world.all_reduce(std::ssize(received) - sent, op::sum) == 0, "all ran once");
}

// Handlers overwrite a vector all the time, and every call must read it as it was at its start.
SCENARIO(inputs_are_read_before_handlers_change_them) {
  const World world;
  static std::vector<std::uint64_t> shared(40'000, 0);
  const auto overwrite = [] { std::ranges::fill(shared, shared.front() + 1); };
  const auto check = [](const std::vector<std::uint64_t>& values, std::uint64_t expected) {
    require(values.front() == expected && values.back() == expected,
            "a message has the values of its call");
  };
  const AtomicArray<std::uint64_t> array(world, shared.size() * world.num_pes());
  const std::size_t start = shared.size() * next_pe(world);
  for (int round = 0; round < 100; ++round) {
    for (int i = 0; i < 5; ++i) {
      world.post_all(overwrite);
      world.post(next_pe(world), check, shared, std::uint64_t{shared.front()});
      world.post_all(check, shared, std::uint64_t{shared.front()});
    }
    world.post_all(overwrite);
    const std::uint64_t expected = shared.front();
    array.put(start, shared).get();
    check(array.get(start, shared.size()).get(), expected);
  }
}

}  // namespace
