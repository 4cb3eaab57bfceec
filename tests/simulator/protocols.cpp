#include "tests/simulator/protocols.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <vector>

#include <fmt/format.h>

#include <lamellar/array.hpp>
#include <lamellar/rw_darc.hpp>

#include "lib/support/failure.hpp"

namespace lamellar::simulation {
namespace {

// One PE runs at a time, so the state that they share here needs no lock.
std::mt19937_64 dice;  // NOLINT(cert-msc*): seeded for each run

std::uint64_t below(std::uint64_t bound) { return dice() % bound; }
bool one_in(std::uint64_t odds) { return below(odds) == 0; }
void dawdle() { sleep_for(std::chrono::microseconds(below(100))); }

void require(bool holds, std::string_view promise) {
  if (!holds) detail::fail(fmt::format("broken: {}", promise));
}

// Messages and quiescence.

struct Letter {
  Pe source;
  Pe destination;
  std::size_t round;
  int runs = 0;
  bool has_finished = false;
};
std::vector<Letter> letters;

std::size_t draw_size() { return one_in(40) ? below(40'000) : below(one_in(4) ? 2000 : 16); }

std::size_t post_letter(const Team& team, std::size_t round, std::uint64_t hops);

void receive_letter(Context& here, std::size_t number, std::uint64_t hops) {
  const Letter letter = letters.at(number);
  require(letters[number].runs++ == 0, "a message runs once");
  require(here.source_pe() == letter.source && here.my_pe() == letter.destination,
          "a message goes from its source to its destination");
  if (one_in(16)) {
    const Pe asked = below(here.num_pes());
    const auto whose = [](Context& there) { return there.my_pe(); };
    require(here.team().exec_am_pe(asked, whose).get() == asked, "a handler gets its own reply");
  }
  if (hops != 0) post_letter(here.team(), letter.round, hops - 1);
  letters[number].has_finished = true;
}

std::size_t post_letter(const Team& team, std::size_t round, std::uint64_t hops) {
  const std::size_t number = letters.size();
  const Pe pe = below(team.num_pes());
  letters.push_back({team.my_pe(), pe, round});
  if (!one_in(3)) {
    team.post(
        pe,
        [](Context& here, std::size_t number, std::uint64_t hops) {
          receive_letter(here, number, hops);
        },
        number, hops);
    return number;
  }
  const auto check_and_receive = [](Context& here, std::size_t number, std::uint64_t hops,
                                    const std::string& text) {
    require(text == std::string(text.size(), static_cast<char>(number)), "a message is whole");
    receive_letter(here, number, hops);
  };
  team.post(pe, check_and_receive, number, hops,
            std::string(draw_size(), static_cast<char>(number)));
  return number;
}

void exchange_messages(const Team& team, std::size_t round) {
  std::vector<std::size_t> own;
  std::vector<std::pair<std::size_t, Future<std::string>>> replies;
  for (std::uint64_t left = below(one_in(4) ? 400 : 20); left != 0; --left) {
    own.push_back(post_letter(team, round, one_in(4) ? below(6) : 0));
    if (one_in(50)) dawdle();
    if (!one_in(8)) continue;
    const std::size_t size = draw_size();
    const auto make_text = [](std::size_t size) { return std::string(size, 'r'); };
    replies.emplace_back(size, team.exec_am_pe(below(team.num_pes()), make_text, size));
  }
  for (auto& [size, reply] : replies)
    require(reply.get() == std::string(size, 'r'), "a request gets its own reply");
  if (one_in(2)) {
    team.wait_all();
    for (const std::size_t number : own)
      require(letters[number].has_finished, "wait_all waits for the PE's own messages");
  }
  team.quiesce();
  for (const Letter& letter : letters)
    require(letter.round != round || letter.has_finished, "quiesce waits for every message");
}

// Collectives.

std::size_t entered_barrier = 0;

void run_collectives(const Team& team, std::mt19937_64 shared) {
  const std::uint64_t size = team.num_pes();
  const std::uint64_t me = team.my_pe();
  const std::uint64_t sum_of_ranks = size * (size - 1) / 2;
  const Pe root = shared() % size;
  // These three are open at once, and among all that follow.
  Future<std::uint64_t> sum = team.async_all_reduce(me, op::sum);
  Future<void> barrier = team.async_barrier();
  Future<std::uint64_t> roots = team.async_broadcast(me, root);

  dawdle();
  ++entered_barrier;
  team.barrier();
  require(entered_barrier >= size, "nobody leaves a barrier before all have come");

  std::vector<std::uint64_t> numbers(shared() % 4 == 0 ? shared() % 80'000 : shared() % 100);
  std::iota(numbers.begin(), numbers.end(), me);
  const std::vector<std::uint64_t> sums = team.all_reduce(numbers, op::sum);
  const std::vector<std::uint64_t> copy = team.broadcast(numbers, root);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    require(sums.at(i) == sum_of_ranks + i * size, "all_reduce adds each element once");
    require(copy.at(i) == root + i, "broadcast gives the root's elements");
  }

  std::vector<std::uint64_t> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  require(team.all_gather(me) == ranks, "all_gather keeps the order of the ranks");
  require(team.all_to_all(std::vector(size, me)) == ranks, "all_to_all gives each its entry");
  const auto join = [](const std::string& left, const std::string& right) { return left + right; };
  require(team.all_reduce(std::to_string(me), join) == fmt::format("{}", fmt::join(ranks, "")),
          "a reduction keeps the order of the ranks");

  if (shared() % 2 == 0) {
    // One member makes another call than the rest.
    const Pe odd = shared() % size;
    const std::uint64_t usual = shared() % 4;
    const std::uint64_t other = (usual + 1 + shared() % 3) % 4;
    const std::array<std::function<void()>, 4> calls{
        [&] { team.barrier(); }, [&] { static_cast<void>(team.all_reduce(me, op::sum)); },
        [&] { static_cast<void>(team.all_gather(me)); },
        [&] { static_cast<void>(team.all_to_all(ranks)); }};
    try {
      calls.at(me == odd ? other : usual)();
      require(false, "collectives that differ fail on every member");
    } catch (const CollectiveMismatch&) {  // NOLINT(bugprone-empty-catch): as it should be
    }
  }

  barrier.get();
  require(sum.get() == sum_of_ranks && roots.get() == root, "open collectives do not mix");
}

// Lifetimes.

struct Life {
  std::size_t made = 0;
  std::size_t destroyed = 0;
  std::size_t handles_in_use = 0;  ///< In messages and in stashes.
};
std::array<Life, 4> lives;

struct Mortal {
  explicit Mortal(std::size_t number) : number(number) { ++lives.at(number).made; }
  Mortal(const Mortal&) = delete;
  Mortal& operator=(const Mortal&) = delete;
  ~Mortal() {
    require(lives.at(number).handles_in_use == 0, "an object outlives every handle");
    ++lives.at(number).destroyed;
  }

  std::size_t number;
};
std::map<Pe, std::vector<Darc<Mortal>>> stashes;

void empty_stash(Pe pe) {
  for (const Darc<Mortal>& object : std::exchange(stashes[pe], {}))
    --lives.at(object->number).handles_in_use;
}

void pass_on(const Team& team, const Darc<Mortal>& object, std::uint64_t hops) {
  ++lives.at(object->number).handles_in_use;
  const auto receive = [](Context& here, const Darc<Mortal>& object, std::uint64_t hops) {
    if (hops != 0) pass_on(here.team(), object, hops - 1);
    if (one_in(4)) empty_stash(here.my_pe());
    if (one_in(4)) return stashes[here.my_pe()].push_back(object);
    --lives.at(object->number).handles_in_use;
  };
  team.post(below(team.num_pes()), receive, object, hops);
}

/// On the grid the two kinds of message may share a bundle.
void wait_beside_handles(const Team& world) {
  const Darc<Mortal> object = make_darc<Mortal>(world, 0);
  const auto await_its_end = [] {
    while (lives[0].destroyed != lives[0].made) sleep_for(std::chrono::milliseconds(1));
  };
  for (Pe pe = 0; pe < world.num_pes(); ++pe) {
    if (world.my_pe() == 0) world.post(pe, await_its_end);
    if (world.my_pe() != 0) world.post(pe, [](const Darc<Mortal>& /*object*/) {}, object);
  }
}

void pass_handles(const Team& world) {
  wait_beside_handles(world);
  world.quiesce();
  for (std::size_t number = 1; number < lives.size(); ++number) {
    const Darc<Mortal> object = make_darc<Mortal>(world, number);
    for (std::uint64_t left = below(3); left != 0; --left) pass_on(world, object, below(8));
  }
  world.quiesce();
  empty_stash(world.my_pe());
  world.quiesce();
  for (const Life& life : lives) {
    require(life.made == world.num_pes() && life.destroyed == life.made,
            "every part is destroyed once the last handle has gone");
  }
}

// Locks.

int readers = 0;
int writers = 0;

void use_lock(const GlobalRwDarc<int>& lock) {
  const auto stay = [](int& own_kind) {
    ++own_kind;
    dawdle();
    require(writers == 0 || (writers == 1 && readers == 0), "a writer is alone");
    --own_kind;
  };
  if (one_in(2)) {
    const auto guard = lock.read();
    stay(readers);
  } else {
    const auto guard = lock.write();
    stay(writers);
  }
}

std::uint64_t added = 0;

void take_locks(const Team& world) {
  const GlobalRwDarc<int> lock = make_global_rw_darc<int>(world, 0);
  const LocalLockArray<std::uint64_t> counts(world, 64 * world.num_pes());
  for (std::uint64_t left = below(6); left != 0; --left) {
    use_lock(lock);
    const auto use = [](const GlobalRwDarc<int>& lock) { use_lock(lock); };
    world.post(below(world.num_pes()), use, lock);

    std::vector<std::size_t> indices(below(300));
    for (std::size_t& index : indices) index = below(counts.size());
    added += indices.size();
    counts.batch_add(indices, 1).detach();

    const auto guard = counts.read_local_data();
    const std::vector before(guard.begin(), guard.end());
    dawdle();
    require(std::ranges::equal(guard, before), "no operation changes what a guard holds");
  }
  world.quiesce();
  require(counts.sum().get() == added, "every operation is applied once");
  world.barrier();
}

}  // namespace

void exercise_protocols(const Team& world, std::uint64_t seed) {
  if (world.my_pe() == 0) dice.seed(seed);
  exchange_messages(world, 0);
  run_collectives(world, std::mt19937_64(seed));
  {
    // The ranks are reversed, so that none is its PE's number in the world.
    const auto color = static_cast<std::int64_t>(world.my_pe() % 2);
    const Team half = world.split(color, -static_cast<std::int64_t>(world.my_pe()));
    exchange_messages(half, 1 + world.my_pe() % 2);
  }
  pass_handles(world);
  take_locks(world);
}

}  // namespace lamellar::simulation
