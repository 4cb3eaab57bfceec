// A random mix of all features, in which every step checks its result.
// usage: chaos-mix SEED [BUSY_THREADS [VICTIM SIGNAL MILLISECONDS]]
#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <numeric>
#include <random>
#include <source_location>
#include <string>
#include <thread>
#include <vector>

#include <lamellar/lamellar.hpp>

#include "tests/harness/death.hpp"

namespace {

using namespace lamellar;
using Count = Darc<std::atomic<std::uint64_t>>;

void check(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) throw std::logic_error("wrong result at line " + std::to_string(where.line()));
}

/// Every member draws the same numbers.
struct Stage {
  std::uint64_t below(std::uint64_t bound) { return random() % bound; }
  /// As likely to have any number of digits as any other.
  std::uint64_t size(unsigned most_bits) { return below(std::uint64_t{2} << below(most_bits)); }
  Pe other() { return (me + below(pes)) % pes; }

  Team team;
  std::mt19937_64 random;
  Pe me = team.my_pe();
  std::size_t pes = team.num_pes();
};

void echoes(Stage& stage) {
  std::vector<std::string> texts(1 + stage.size(6));
  std::vector<Future<std::string>> replies;
  for (std::string& text : texts) {
    text.assign(stage.size(19), static_cast<char>('a' + stage.me));
    replies.push_back(stage.team.exec_am_pe(
        stage.other(), [](const std::string& there) { return there + '.'; }, text));
  }
  for (std::size_t i = 0; i < texts.size(); ++i) check(replies[i].get() == texts[i] + '.');
}

void hop(Context& here, const Count& count, std::uint64_t left) {
  ++*count;
  const Pe next = (here.my_pe() + left) % here.num_pes();
  if (left % 5 == 4) return here.team().exec_am_pe(next, hop, count, left - 1).get();
  if (left != 0) here.team().post(next, hop, count, left - 1);
}

void chains(Stage& stage) {
  const Count count = make_darc<std::atomic<std::uint64_t>>(stage.team, 0);
  const std::uint64_t number = stage.size(11);
  const std::uint64_t length = stage.size(4);
  for (std::uint64_t i = 0; i < number; ++i) stage.team.post(stage.other(), hop, count, length);
  stage.team.quiesce();
  check(stage.team.all_reduce(count->load(), op::sum) == stage.pes * number * (length + 1));
}

void collectives(Stage& stage) {
  const Pe root = stage.below(stage.pes);
  std::vector<std::uint64_t> values(stage.size(17));
  std::iota(values.begin(), values.end(), stage.me);
  Future<Pe> named = stage.team.async_broadcast(stage.me, root);
  stage.team.all_reduce_in_place(values, op::max);
  for (std::size_t i = 0; i < values.size(); ++i) check(values[i] == i + stage.pes - 1);
  check(stage.team.all_to_all(std::vector(stage.pes, stage.me)) == stage.team.all_gather(stage.me));
  check(named.get() == root && stage.team.exclusive_scan(Pe{1}, op::sum, 0) == stage.me);
}

void arrays(Stage& stage) {
  const std::size_t size = 1 + stage.size(16);
  const std::array layouts{Distribution::block, Distribution::cyclic,
                           Distribution::block_cyclic(7)};
  AtomicArray<std::uint64_t> array(stage.team, size, layouts.at(stage.below(layouts.size())));
  std::vector<std::uint64_t> indices(stage.size(16));
  std::vector<std::uint64_t> expected(size);
  for (std::uint64_t& index : indices) expected[index = stage.below(size)] += 2 * stage.pes;
  array.batch_add(indices, 1).detach();
  for (const std::uint64_t index : indices) array.post(op::add, index, 1);
  const auto done = std::move(array).into_read_only();
  check(done.to_vector().get() == expected &&
        done.dist_iter().sum() == 2 * stage.pes * indices.size());
}

void regions(Stage& stage) {
  const SharedMemoryRegion<Pe> region(stage.team, stage.size(17));
  const SharedMemoryRegion<int> signals(stage.team, 1);
  const Pe next = stage.other();
  const std::vector values(region.size(), next);
  region.put_signal(next, 0, values, signals, 0).get();
  signals.wait_until(0, 1);
  check(std::ranges::count(region.local(), stage.me) == std::ssize(values));
  check(region.get(next, 0, region.size()).get() == values);
}

void locks(Stage& stage) {
  const auto turns = make_global_rw_darc<std::uint64_t>(stage.team, 0);
  const std::uint64_t number = stage.size(5);
  TaskGroup group(stage.team);
  for (std::uint64_t i = 0; i < number; ++i) {
    group.post(
        stage.other(),
        [](const GlobalRwDarc<std::uint64_t>& there) {
          const auto guard = there.write();
          const std::uint64_t before = *guard;
          yield();
          *guard = before + 1;
        },
        turns);
  }
  group.wait_all();
  stage.team.barrier();
  const std::uint64_t own = *turns.read();
  check(own == number);
}

void maps(Stage& stage) {
  const HashMap<std::uint64_t, std::uint64_t> map(stage.team);
  const std::uint64_t keys = stage.size(13);
  for (std::uint64_t key = 0; key < keys; ++key) {
    map.post_visit(key, [](std::uint64_t& count) { ++count; });
    map.post(op::add, key, 2);
  }
  map.for_each([&](std::uint64_t /*key*/, std::uint64_t count) { check(count == 3 * stage.pes); });
  check(map.size() == keys);
}

/// Keys pass through a bag, a set and a sort.
void sorts(Stage& stage) {
  const std::uint64_t count = stage.size(16);
  const Bag<std::uint64_t> bag(stage.team);
  const HashSet<std::uint64_t> seen(stage.team);
  const DisjointSet<std::uint64_t> sets(stage.team);
  const AtomicArray<std::uint64_t> array(stage.team, count, Distribution::cyclic);
  const Pe crowded = stage.below(stage.pes);
  for (std::uint64_t key = stage.me; key < count; key += stage.pes) bag.post_insert(crowded, key);
  bag.rebalance();
  bag.for_each([&](std::uint64_t key) {
    seen.post_insert(key / 2);
    sets.post_union(key, key / 2);
    array.post_visit(
        count - 1 - key, [](std::uint64_t& element, std::uint64_t by) { element += by; }, key);
  });
  sets.for_each([](std::uint64_t /*key*/, std::uint64_t least) { check(least == 0); });
  array.sort();
  check(std::ranges::equal(array.to_vector().get(), std::views::iota(std::uint64_t{0}, count)));
  check(seen.size() == (count + 1) / 2);
}

/// Visitors make one-sided calls on objects that have not been used before.
void visitors(Stage& stage) {
  using Map = HashMap<std::uint64_t, std::size_t>;
  using Region = SharedMemoryRegion<std::uint64_t>;
  using Locked = LocalLockArray<std::uint64_t>;
  const Map map(stage.team);
  const std::uint64_t keys = stage.size(10);
  // A counter, and then a word for each visit, since puts are not atomic.
  const Region region(stage.team, 1 + keys * stage.pes);
  const Locked locked(stage.team, 10);
  const auto visit = [](Context& here, std::size_t& entries, const Map& own, const Region& words,
                        const Locked& array, std::uint64_t key) {
    entries = own.local_size();
    const Pe pe = key % here.num_pes();
    words.put(pe, 1 + key * here.num_pes() + here.source_pe(), {7}).detach();
    words.fetch_add(pe, 0, 1).detach();
    array.post(op::add, key % 10, 1);
  };
  for (std::uint64_t key = 0; key < keys; ++key)
    map.post_visit(key, visit, map, region, locked, key);
  map.for_each([&](std::uint64_t /*key*/, std::size_t entries) {
    check(entries >= 1 && entries <= map.local_size());
  });
  for (std::uint64_t word = 0; word < keys * stage.pes; ++word)
    check(region.local()[1 + word] == (word / stage.pes % stage.pes == stage.me ? 7 : 0));
  check(stage.team.all_reduce(region.local()[0], op::sum) == stage.pes * keys);
  check(locked.sum().get() == stage.pes * keys);
}

/// `main` and handlers flood a locked array, while other handlers hold its guards across round
/// trips.
template <class Array>
void floods(Stage& stage) {
  const Array array(stage.team, 1 + stage.size(6));
  const std::uint64_t number =
      stage.size(std::same_as<Array, LocalLockArray<std::uint64_t>> ? 16 : 9);
  const auto hold = [](Context& here, const Array& there) {
    const auto guard = there.write_local_data();
    const std::vector before(guard.begin(), guard.end());
    here.team().exec_am_pe(here.source_pe(), [] { sleep_for(std::chrono::milliseconds(2)); }).get();
    check(std::ranges::equal(guard, before));
  };
  const auto add = [](const Array& there, std::size_t index) { there.post(op::add, index, 1); };
  for (std::uint64_t i = 0; i < number; ++i) {
    if (i % (number / 4 + 1) == 0) stage.team.post(stage.other(), hold, array);
    array.post(op::add, stage.below(array.size()), 1);
    stage.team.post(stage.other(), add, array, stage.below(array.size()));
  }
  stage.team.quiesce();
  check(array.sum().get() == 2 * stage.pes * number);
}

void gathers(Stage& stage) {
  const std::size_t size = stage.size(17);
  const std::vector all = stage.team.all_gatherv(std::vector(size * stage.me, stage.me));
  for (Pe pe = 0; pe < stage.pes; ++pe)
    check(std::cmp_equal(std::ranges::count(all, pe), size * pe));
}

void groups(Stage& stage) {
  auto doubles = typed_am_group(stage.team, [](std::uint64_t number) { return 2 * number; });
  const std::uint64_t number = stage.size(12);
  for (std::uint64_t i = 0; i < number; ++i) doubles.add_am_pe(stage.other(), i);
  const auto results = doubles.exec().get();
  for (std::uint64_t i = 0; i < number; ++i) check(results.at(i) == 2 * i);
}

void matrices(Stage& stage) {
  const std::size_t rows = 1 + stage.size(7);
  const Matrix<double> matrix(stage.team, rows, 5,
                              stage.below(2) == 0 ? Partition::rows : Partition::cols);
  matrix.fill([](std::size_t /*row*/, std::size_t col) { return col; });
  check(matrix.col_aggregate(Aggregate::sum).load(3).get() == 3.0 * static_cast<double>(rows));
}

void teams(Stage& stage);

void play(Stage& stage, std::uint64_t steps) {
  constexpr std::array kinds{echoes,
                             chains,
                             collectives,
                             arrays,
                             regions,
                             locks,
                             maps,
                             sorts,
                             groups,
                             matrices,
                             teams,
                             visitors,
                             gathers,
                             floods<LocalLockArray<std::uint64_t>>,
                             floods<GlobalLockArray<std::uint64_t>>};
  while (steps-- > 0) kinds.at(stage.below(kinds.size()))(stage);
}

void teams(Stage& stage) {
  const std::uint64_t colour = stage.me % (1 + stage.below(2));
  Stage inner{
      stage.team.split(static_cast<std::int64_t>(colour), -static_cast<std::int64_t>(stage.me)),
      std::mt19937_64(stage.random() + colour)};
  play(inner, 3);
}

void tasks_and_servers(const World& world) {
  const ParameterServer<int> server(Roles(world, 1), 10, 1);
  world.parallel_for(0, 100, [&](int i) {
    server.push(std::vector<std::uint64_t>(1, i % 10), std::vector{1}).get();
  });
  world.barrier();
  check(server.pull(std::vector<std::uint64_t>{3}).get().at(0) ==
        10 * static_cast<int>(world.num_pes()));
}

/// Held from the word of a fault until it strikes, and for good once it is too late for one.
std::mutex last_chance;

void run_job(const std::vector<std::string>& arguments, int signal) {
  const World world;
  // Once all PEs have agreed to leave, none watches another, so a freeze must come before.
  if (signal == SIGSTOP) world.on_exit([] { last_chance.lock(); });
  // They stand for the node's other users.
  std::vector<std::jthread> neighbours(
      arguments.size() > 1 && world.my_pe() == 0 ? std::stoul(arguments.at(1)) : 0);
  for (std::jthread& neighbour : neighbours) {
    neighbour = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  Stage stage{world, std::mt19937_64(std::stoull(arguments.at(0)))};
  play(stage, 20);
  if (world.num_pes() > 2) tasks_and_servers(world);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const int signal = arguments.size() > 2 ? std::stoi(arguments.at(3)) : 0;
  if (signal != 0 && Config().pe_id == std::stoul(arguments.at(2))) {
    std::thread([signal, delay = std::chrono::milliseconds(std::stoi(arguments.at(4)))] {
      std::this_thread::sleep_for(delay);
      const std::lock_guard lock(last_chance);
      die_by(signal);
    }).detach();
  }
  run_job(arguments, signal);
  if (signal == SIGKILL) last_chance.lock();
}
