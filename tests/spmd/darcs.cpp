#include <atomic>
#include <mutex>
#include <random>
#include <stdexcept>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

std::atomic<int> alive{0};

struct Tracked {
  Tracked() { ++alive; }
  Tracked(const Tracked&) = delete;
  Tracked& operator=(const Tracked&) = delete;
  ~Tracked() {
    yield();  // a destructor may wait
    magic = 0;
    --alive;
  }
  int magic = 42;
};

void check_alive(int expected) {
  world().quiesce();
  CHECK(alive == expected);
  world().barrier();
}

/// The only handle hops between PEs, so their counts keep coming back from zero.
void wander(Context& here, const Darc<Tracked>& object, std::uint32_t seed, int hops) {
  CHECK(object->magic == 42);
  std::minstd_rand random(seed);
  if (hops % 5 == 0) yield();
  const Pe next = random() % here.num_pes();
  if (hops > 0) here.team().post(next, wander, object, random(), hops - 1);
}

struct Pair {
  int first;
  int second;
};

}  // namespace

TEST_SUITE_BEGIN("darcs");

TEST_CASE("a handle names the T of whichever PE holds it") {
  const auto pair = make_darc<Pair>(world(), static_cast<int>(me()), 5);
  const auto read = [](const Darc<Pair>& there) { return there->first + there->second; };
  CHECK(world().exec_am_pe(next_pe(), read, pair).get() == next_pe() + 5);
  CHECK(pair.team() == world());
  CHECK_FAILS(Error, "empty", *Darc<int>());
}

TEST_CASE("every part lives while any one PE holds a handle") {
  for (Pe keeper = 0; keeper < pes(); ++keeper) {
    auto object = make_darc<Tracked>(world());
    if (me() != keeper) object = {};
    check_alive(1);
    if (me() == keeper)
      world().post_all([](const Darc<Tracked>& there) { CHECK(there->magic == 42); }, object);
    object = {};
    check_alive(0);
  }
}

TEST_CASE("a handler can keep a handle after every sender has dropped theirs") {
  static Darc<Tracked> kept;
  {
    const auto object = make_darc<Tracked>(world());
    if (me() == 0)
      world().post(pes() - 1, [](Darc<Tracked> there) { kept = std::move(there); }, object);
  }
  check_alive(1);
  kept = {};
  check_alive(0);
}

TEST_CASE("messages in flight keep an object alive, and it is destroyed once") {
  for (std::uint32_t i = 0; i < 30; ++i) {
    world().post(next_pe(), wander, make_darc<Tracked>(world()), 1 + i * pes() + me(), 40);
  }
  check_alive(0);
}

TEST_CASE("a weak handle upgrades while any PE holds the object, and keeps nothing alive") {
  CHECK_FALSE(WeakDarc<int>().upgrade().has_value());
  for (Pe keeper = 0; keeper < pes(); ++keeper) {
    auto object = make_darc<Tracked>(world());
    const WeakDarc<Tracked> weak = object.downgrade();
    if (me() != keeper) object = {};
    check_alive(1);
    const auto upgrades = [](WeakDarc<Tracked> there) {
      return there.upgrade().value_or(Darc<Tracked>())->magic == 42;
    };
    CHECK(world().exec_am_pe(next_pe(), upgrades, weak).get());
    world().barrier();
    object = {};
    // These race with the end of the object, and may find either.
    for (int i = 0; i < 5; ++i) {
      if (const auto late = weak.upgrade()) CHECK((*late)->magic == 42);
    }
    check_alive(0);
    CHECK_FALSE(weak.upgrade().has_value());
  }
}

TEST_CASE("a PE that is late to build its part holds up no other message, and misses none") {
  static std::atomic<std::size_t> served{0};
  struct Late : Tracked {
    Late() {
      while (me() == 0 && served < pes() - 1) yield();
    }
  };
  if (me() != 0) world().exec_am_pe(0, [] { ++served; }).detach();
  world().post_all([](const Darc<Late>& there) { CHECK(there->magic == 42); },
                   make_darc<Late>(world()));
  check_alive(0);
}

TEST_CASE("an object outlives the handles to its team") {
  {
    const auto object = make_darc<Tracked>(world().split(static_cast<int>(me() % 2)));
    check_alive(1);
    object.team().post(0, wander, object, 1 + me(), 40);
  }
  check_alive(0);
}

TEST_CASE("one batch can refer to many objects") {
  {
    std::vector<Darc<Tracked>> objects(40);
    for (Darc<Tracked>& object : objects) object = make_darc<Tracked>(world());
    for (std::size_t i = 0; i < 10'000; ++i)
      world().post(next_pe(), wander, objects[i * 7 % objects.size()], 1, 0);
    const auto count = [](const std::vector<Darc<Tracked>>& all) {
      return std::ranges::count(all, 42, [](const auto& each) { return each->magic; });
    };
    CHECK(world().exec_am_pe(next_pe(), count, objects).get() == 40);
  }
  check_alive(0);
}

TEST_CASE("an object that another holds goes with it") {
  static_cast<void>(make_darc<Darc<Tracked>>(world(), make_darc<Tracked>(world())));
  check_alive(0);
}

TEST_CASE("a constructor that throws on one PE fails make_darc on all") {
  struct Fussy {
    explicit Fussy(bool refuse) {
      if (refuse) throw std::runtime_error("not here");
    }
    Tracked tracked;
  };
  CHECK_FAILS(std::runtime_error, "not here", make_darc<Fussy>(world(), me() == pes() - 1));
  check_alive(0);
}

TEST_SUITE_END();
