// Jobs that fill a queue other than the message buffers, or gather much data. Each prints the most
// that any PE's memory grew by.
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <functional>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using namespace std::chrono_literals;
using scenario::require;

class MemoryGrowth {
 public:
  explicit MemoryGrowth(const World& world) : world_(world) {
    // A network library fills pools of its own as it first connects and transfers.
    world.exec_am_all([](const std::string& text) { return text; }, std::string(20'000, 'w')).get();
    world.barrier();
    before_ = scenario::peak_resident();
  }

  /// Collective. `explained` bytes are this PE's own data.
  void print(std::uint64_t explained = 0) const {
    // The kernel counts pages loosely, so the peak can seem to fall a little.
    const std::uint64_t growth = std::max(scenario::peak_resident(), before_) - before_;
    const std::uint64_t most = world_.all_reduce(growth - std::min(growth, explained), op::max);
    if (world_.my_pe() == 0) std::puts(std::to_string(most).c_str());
  }

 private:
  const World& world_;
  std::uint64_t before_ = 0;
};

/// Stops the processes, so that not even their progress threads run, and resumes them soon after.
std::jthread stop_for_a_time(const std::vector<pid_t>& processes) {
  for (const pid_t process : processes) kill(process, SIGSTOP);
  return std::jthread([processes] {
    std::this_thread::sleep_for(300ms);
    for (const pid_t process : processes) kill(process, SIGCONT);
  });
}

/// Has `send(i)` called for each `i` below the count, by `main`, by one call of a loop, by handlers
/// on this PE, or by visitors that come as messages, in buckets or as repeats. It may capture.
void flood_from(const World& world, const std::string& sender, std::uint64_t count,
                const std::function<void(std::uint64_t)>& send) {
  static const std::function<void(std::uint64_t)>* current = nullptr;
  current = &send;
  static std::atomic<std::uint64_t> next{0};
  const Team alone = world.split(static_cast<std::int64_t>(world.my_pe()));
  const HashMap<std::uint64_t, int> map(alone);
  const AtomicArray<int> array(alone, 1);
  for (std::uint64_t i = 0; i < count; ++i) {
    if (sender == "main") send(i);
    if (sender == "loop" && i == 0) map.post(op::add, 0, 0);
    if (sender == "buckets") array.post_visit(0, [](int&) { (*current)(next++); });
    if (sender == "repeats") map.post_visit(0, [](int&) { (*current)(next++); });
    if (sender == "handlers")
      world.post(world.my_pe(), [](std::uint64_t each) { (*current)(each); }, i);
    if (sender == "visitors")
      map.post_visit(i % 64, [](int&, std::uint64_t each) { (*current)(each); }, i);
  }
  if (sender == "loop") {
    map.parallel_for_each([&](std::uint64_t /*key*/, int& /*value*/) {
      for (std::uint64_t i = 0; i < count; ++i) send(i);
    });
  }
  world.quiesce();
}

/// On a thread of PE 0: takes a guard, and makes round trips to PE 1 under it until that one's
/// sending has stood still for a while, or has ended.
template <class TakeGuard>
std::jthread hold_while_flooded(const World& world, TakeGuard take_guard,
                                const Darc<std::atomic<std::uint64_t>>& sent) {
  if (world.my_pe() != 0) return {};
  const auto has_guard = std::make_shared<Event>();
  std::jthread holder([&world, take_guard, sent, has_guard] {
    const auto guard = take_guard();
    has_guard->set();
    std::uint64_t before = 0;
    for (int still = 0; still < 20; std::this_thread::sleep_for(10ms)) {
      const std::uint64_t now =
          world
              .exec_am_pe(
                  1, [](const Darc<std::atomic<std::uint64_t>>& there) { return there->load(); },
                  sent)
              .get();
      still = now != 0 && now == before ? still + 1 : 0;
      before = now;
    }
  });
  has_guard->wait();
  return holder;
}

template <class Array>
void flood_locked(const World& world, const scenario::Arguments& arguments) {
  const Array array(world, 1000);
  const auto sent = make_darc<std::atomic<std::uint64_t>>(world, 0);
  const std::uint64_t count = std::stoull(arguments.at(3));
  const std::string& call = arguments.at(1);
  const MemoryGrowth growth(world);
  const std::jthread holder =
      hold_while_flooded(world, [&] { return array.write_local_data(); }, sent);
  flood_from(world, arguments.at(2), world.my_pe() == 1 ? count : 0, [&](std::uint64_t i) {
    if (call == "post") array.post(op::add, i % 100, 1);
    if (call == "post_visit") array.post_visit(i % 100, [](std::uint64_t& element) { ++element; });
    if (call == "fetch_add") array.fetch_add(i % 100, 1).detach();
    ++*sent;
  });
  require(array.sum().get() == count, "every update was applied once");
  growth.print();
}

// local or global; post or fetch_add; main, handlers or visitors; and how many.
SCENARIO(floods_a_locked_array) {
  const World world;
  if (arguments.at(0) == "local")
    return flood_locked<LocalLockArray<std::uint64_t>>(world, arguments);
  flood_locked<GlobalLockArray<std::uint64_t>>(world, arguments);
}

SCENARIO(wait_all_covers_posts_behind_a_guard) {
  const World world;
  const LocalLockArray<int> array(world, 2);
  static Event posted;
  static std::atomic<bool> has_let_go{false};
  if (world.my_pe() == 0) {
    const auto guard = array.write_local_data();
    world.barrier();
    posted.wait();
    sleep_for(100ms);  // time for a `wait_all` that wrongly ends
    has_let_go = true;
  } else {
    world.barrier();
    array.post(op::add, 0, 1);
    world.post(0, [] { posted.set(); });
    world.wait_all();
    require(world.exec_am_pe(0, [] { return has_let_go.load(); }).get(), "the post was waited for");
  }
}

// main, handlers or visitors; and how many.
SCENARIO(floods_with_puts) {
  const World world;
  const std::uint64_t count = std::stoull(arguments.at(1));
  const SharedMemoryRegion<std::uint64_t> region(world, 2);
  const MemoryGrowth growth(world);
  flood_from(world, arguments.at(0), count, [&](std::uint64_t /*i*/) {
    region.put(scenario::next_pe(world), 0, {7}).detach();
    region.fetch_add(scenario::next_pe(world), 1, 1).detach();
  });
  require(region.local()[0] == 7 && region.local()[1] == count, "every operation was done once");
  growth.print();
}

// main, loop, task or thread; and how many.
SCENARIO(floods_with_tasks) {
  const World world;
  const std::uint64_t count = std::stoull(arguments.at(1));
  std::atomic<std::uint64_t> ran{0};
  const auto spawn_all = [&] {
    for (std::uint64_t i = 0; i < count; ++i) world.spawn([&ran] { ++ran; }).detach();
  };
  const MemoryGrowth growth(world);
  if (arguments.at(0) == "main") spawn_all();
  if (arguments.at(0) == "loop")
    flood_from(world, "loop", 1, [&](std::uint64_t /*i*/) { spawn_all(); });
  if (arguments.at(0) == "task") world.spawn(spawn_all).get();
  if (arguments.at(0) == "thread") std::thread(spawn_all).join();
  world.wait_all();
  require(ran == count, "every task ran once");
  growth.print();
}

SCENARIO(spawns_tasks_that_wait_for_their_spawner) {
  const World world;
  Event all_spawned;
  std::atomic<int> ran{0};
  for (int i = 0; i < 100'000; ++i) world.spawn([&] { all_spawned.wait(), ++ran; }).detach();
  all_spawned.set();
  world.wait_all();
  require(ran == 100'000, "every task ran once");
}

// requests, follow_ups or tasks. More of them wait for one lock than a process can have stacks,
// while its holder needs handlers, tasks and loops of its own to run.
SCENARIO(many_wait_for_one_lock) {
  const World world;
  static Mutex mutex;
  static int passed = 0;
  static constexpr auto pass = [] {
    const std::lock_guard lock(mutex);
    ++passed;
  };
  constexpr int count = 100'000;
  const std::string& kind = arguments.at(0);
  if (world.my_pe() == 0) mutex.lock();
  world.barrier();
  for (int i = 0; i < count; ++i) {
    if (kind == "requests" && world.my_pe() == 1) world.post(0, pass);
    if (kind == "follow_ups" && world.my_pe() == 1)
      world.post(1, [](Context& here) { here.team().post(0, pass); });
    if (kind == "tasks" && world.my_pe() == 0) world.spawn(pass).detach();
  }
  if (world.my_pe() == 0) {
    for (int round = 0; round < 100; ++round) {
      sleep_for(20ms);
      world.exec_am_pe(1, [] { return reply_with([] {}); }).get();
      world.spawn([] {}).get();
      world.parallel_for(0, 4, [](int) {});
      if (round >= 70) world.exec_am_pe(1, [] {}).then([] {}).then([] {}).get();
    }
    mutex.unlock();
  }
  world.quiesce();
  require(passed == (world.my_pe() == 0 ? count : 0), "all got the lock");
}

// The message that ends a lock's holding has the same handler as the many before it that wait.
SCENARIO(holder_needs_the_last_of_many) {
  const World world;
  static Mutex mutex;
  static Event may_unlock;
  constexpr int count = 15'000;
  if (world.my_pe() == 0) mutex.lock();
  world.barrier();
  if (world.my_pe() == 0) {
    may_unlock.wait();
    mutex.unlock();
  }
  for (int left = count; world.my_pe() == 1 && left >= 0; --left) {
    world.post(
        0,
        [](bool is_last) {
          if (is_last) return may_unlock.set();
          const std::lock_guard lock(mutex);
        },
        left == 0);
  }
  world.quiesce();
}

// Here it has another handler, and those before it are too many to be copied out of its way at
// once.
SCENARIO(holder_needs_another_handler) {
  const World world;
  static Mutex mutex;
  static Event may_unlock;
  if (world.my_pe() == 0) mutex.lock();
  world.barrier();
  if (world.my_pe() == 0) {
    may_unlock.wait();
    mutex.unlock();
  } else {
    const auto takes_lock = [](const std::vector<char>& /*bytes*/) {
      const std::lock_guard lock(mutex);
    };
    const std::vector<char> bytes(64);
    for (int i = 0; i < 40'000; ++i) world.post(0, takes_lock, bytes);
    world.post(0, [] { may_unlock.set(); });
  }
  world.quiesce();
}

// The guard's holder waits for what a loop's body sends after a flood of that array.
SCENARIO(holder_needs_the_end_of_a_loop) {
  const World world;
  const LocalLockArray<int> array(world, 2);
  static Event may_unlock;
  constexpr int count = 200'000;
  std::optional<ArrayGuard<int>> guard;
  if (world.my_pe() == 0) guard.emplace(array.write_local_data());
  const Team alone = world.split(static_cast<std::int64_t>(world.my_pe()));
  if (world.my_pe() == 0) {
    may_unlock.wait();
    guard.reset();
  } else {
    const HashMap<int, int> map(alone);
    map.post(op::add, 0, 0);
    map.for_each([&](int /*key*/, int& /*value*/) {
      for (int i = 0; i < count; ++i) array.add(0, 1).detach();
      world.post(0, [] { may_unlock.set(); });
    });
  }
  world.quiesce();
  require(array.load(0).get() == count, "every update was applied once");
}

/// On two hosts of two PEs, whose network refuses to register the region.
SCENARIO(needs_no_pinning) {
  const World world;
  const SharedMemoryRegion<std::uint64_t> region(world, std::size_t{1} << 20);
  region.put(world.my_pe() ^ 1, 0, {7}).get();
  region.fetch_add(world.my_pe() ^ 2, 1, 5).get();
  world.barrier();
  require(region.local()[0] == 7 && region.local()[1] == 5, "the put and the addition");
}

// An operation that is larger than the whole budget still returns at once.
SCENARIO(large_operation_behind_a_guard) {
  const World world;
  const GlobalLockArray<long> array(world, 2);
  const std::vector<std::size_t> indices(1'000'000, 1);
  {
    std::optional<ArrayGuard<long>> guard;
    if (world.my_pe() == 0) guard.emplace(array.write_local_data());
    world.barrier();
    Future<void> added;
    if (world.my_pe() == 1) added = array.batch_add(indices, 1L);
    world.barrier();
    guard.reset();
    if (added.valid()) added.get();
  }
  world.barrier();
  require(array.load(1).get() == 1'000'000, "the operation ran once the guard had gone");
}

// The call, and the bytes that each member gives.
SCENARIO(moves_large_blocks) {
  const World world;
  const std::string& call = arguments.at(0);
  const std::size_t size = std::stoull(arguments.at(1));
  const std::size_t pes = world.num_pes();
  const std::size_t all_at_root = world.my_pe() == 0 ? pes * size : 0;
  const std::vector<char> own(call == "scatter" ? all_at_root : size, 1);
  const std::vector entries(call == "all_to_all" ? pes : 0, std::vector<char>(size / pes, 1));
  const auto total = [](const auto& blocks) {
    return std::accumulate(blocks.begin(), blocks.end(), std::size_t{0},
                           [](std::size_t sum, const auto& block) { return sum + block.size(); });
  };
  const std::map<std::string, std::pair<std::function<std::size_t()>, std::size_t>> calls{
      {"all_gatherv", {[&] { return world.all_gatherv(own).size(); }, pes * size}},
      {"all_gather", {[&] { return total(world.all_gather(own)); }, pes * size}},
      {"gatherv", {[&] { return world.gatherv(own, 0).size(); }, all_at_root}},
      {"gather", {[&] { return total(world.gather(own, 0)); }, all_at_root}},
      {"scatter", {[&] { return world.scatter(own, 0).size(); }, size}},
      {"broadcast", {[&] { return world.broadcast(own, 0).size(); }, size}},
      {"all_to_allv",
       {[&] { return world.all_to_allv(own, std::vector(pes, size / pes)).values.size(); }, size}},
      {"all_to_all", {[&] { return total(world.all_to_all(entries)); }, size}}};
  const MemoryGrowth growth(world);
  const auto& [run, result_size] = calls.at(call);
  require(run() == result_size, "the size of the result");
  growth.print(result_size);
}

SCENARIO(sorts_an_array) {
  const World world;
  const std::size_t bytes = std::stoull(arguments.at(1));
  const UnsafeArray<std::uint64_t> array(
      world, bytes / 8 * world.num_pes(),
      arguments.at(0) == "block" ? Distribution::block : Distribution::cyclic);
  std::ranges::generate(array.local_data(), std::mt19937_64(world.my_pe()));
  const MemoryGrowth growth(world);
  array.sort();
  growth.print(bytes);
}

/// PE 0 posts fewer updates than fill a log between its waits, and PE 1 applies them slowly.
SCENARIO(floods_with_updates) {
  struct Slow {
    Slow operator+(Slow other) const {
      if (count % 4096 == 0) std::this_thread::sleep_for(1ms);
      return {count + other.count};
    }
    std::uint64_t count;
  };
  const World world;
  const HashMap<std::uint64_t, Slow> map(world);
  const Team alone = world.split(static_cast<std::int64_t>(world.my_pe()));
  std::vector<std::uint64_t> keys;
  for (std::uint64_t key = 0; keys.size() < 100; ++key) {
    if (map.owner(key) == 1) keys.push_back(key);
  }
  const MemoryGrowth growth(world);
  for (int round = 0; world.my_pe() == 0 && round < std::stoi(arguments.at(0)); ++round) {
    for (const std::uint64_t key : keys) map.post(op::add, key, Slow{1});
    arguments.at(1) == "barriers" ? alone.barrier() : yield();
  }
  world.quiesce();
  growth.print();
}

/// One call of a loop's callable posts that many visits.
SCENARIO(floods_from_a_loop) {
  const World world;
  const HashMap<std::uint64_t, std::uint64_t> map(world);
  for (std::uint64_t key = 0; key < 8; ++key) map.post(op::add, key, 0);
  const std::uint64_t count = std::stoull(arguments.at(0));
  const MemoryGrowth growth(world);
  map.for_each([&](std::uint64_t key, std::uint64_t& /*value*/) {
    for (std::uint64_t i = 0; key == 0 && i < count; ++i)
      map.post_visit(1 + i % 7, [](std::uint64_t& value) { ++value; });
  });
  require(map.find(1).get() == (count + 6) / 7, "the visits of a key");
  growth.print();
}

/// One call of a loop's callable makes a put of that many bytes, the first to its region.
SCENARIO(puts_from_a_loop) {
  const World world;
  const std::vector<char> block(std::stoull(arguments.at(0)), 1);
  const SharedMemoryRegion<char> region(world, block.size());
  std::ranges::fill(region.local(), 0);
  const HashMap<int, int> map(world);
  map.post(op::add, 0, 0);
  const MemoryGrowth growth(world);
  map.for_each([&](int /*key*/, int& /*value*/) {
    region.put(scenario::next_pe(world), 0, block).detach();
  });
  world.quiesce();
  require(world.my_pe() == map.owner(0) || std::ranges::equal(region.local(), block), "the bytes");
  growth.print();
}

/// Each call of PE 0's loop has a visit want its entry, which ends the call's waits. Then it makes
/// one put, or just enough posts for a wait. PE 1 is stopped meanwhile, for a time.
SCENARIO(floods_from_wanted_entries) {
  const World world;
  const bool puts = arguments.at(0) == "puts";
  const std::vector<char> block(200'000, 1);
  const SharedMemoryRegion<char> region(world, block.size());
  const HashMap<int, int> map(world);
  for (int key = 0; key < (puts ? 4000 : 200); ++key) map.post(op::add, key, 0);
  region.put(1, 0, block).get();
  const pid_t target = world.broadcast(getpid(), 1);
  const MemoryGrowth growth(world);
  const auto ignore = [](const std::vector<char>& /*bytes*/) {};
  std::jthread resumes;
  map.for_each([&](int key, int& /*value*/) {
    if (world.my_pe() != 0) return;
    if (!resumes.joinable()) resumes = stop_for_a_time({target});
    map.post_visit(key, [](int& value, int more) { value += more; }, 1);
    if (puts) return region.put(1, 0, block).detach();
    for (int i = 0; i < 8; ++i) world.post(1, ignore, block);
  });
  growth.print();
}

/// PE 0 sends while all the others are stopped: one large message to each, or many signals.
SCENARIO(sends_to_stopped_pes) {
  const World world;
  const std::vector<char> block(std::size_t{4} << 20, 1);
  const SharedMemoryRegion<std::uint64_t> region(world, 2);
  region.put(1, 0, {0}).get();
  std::vector<pid_t> others = world.all_gather(getpid());
  others.erase(others.begin());
  const std::uint64_t signals = arguments.at(0) == "signals" ? 1'000'000 : 0;
  const MemoryGrowth growth(world);
  if (world.my_pe() == 0) {
    const std::jthread resumes = stop_for_a_time(others);
    if (signals == 0) world.post_all([](const std::vector<char>& /*bytes*/) {}, block);
    for (std::uint64_t i = 0; i < signals; ++i)
      region.put_signal(1, 0, std::array{i}, region, 1).get();
  }
  if (world.my_pe() == 1) region.wait_until(1, signals);
  world.quiesce();
  growth.print();
}

SCENARIO(loads_from_a_stopped_pe) {
  const World world;
  const AtomicArray<std::uint32_t> array(world, 1000);
  const std::vector<int> indices(100'000, 999);
  const pid_t owner = world.broadcast(getpid(), 1);
  const MemoryGrowth growth(world);
  if (world.my_pe() == 0) {
    const std::jthread resumes = stop_for_a_time({owner});
    for (int i = 0; i < 500; ++i) array.batch_load(indices).detach();
  }
  world.quiesce();
  growth.print();
}

/// Prints the bytes for each entry of 12: at the peak, and after 99% have gone.
SCENARIO(fills_a_map) {
  constexpr std::uint64_t size = 3'000'000;
  const World world;
  const HashMap<std::uint64_t, std::uint32_t> map(world);
  const auto resident = []() -> std::uint64_t {
    return std::stoull(scenario::status_field("VmRSS:")) << 10;
  };
  const std::uint64_t before = resident();
  if (arguments.at(0) == "reserved") map.reserve(size);
  for (std::uint64_t key = 0; key < size; ++key)
    map.post_visit(key, [](std::uint32_t& count) { ++count; });
  require(map.erase_if([](std::uint64_t key, std::uint32_t) { return key % 100 != 0; }) ==
              size / 100 * 99,
          "the entries that were erased");
  map.shrink_to_fit();
  for (const std::uint64_t bytes : {scenario::peak_resident(), resident()})
    std::puts(std::to_string((bytes - before) / size).c_str());
}

}  // namespace
