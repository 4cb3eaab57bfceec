#include <array>
#include <functional>
#include <optional>
#include <string>

#include "tests/harness/saved_state.hpp"
#include "tests/harness/spmd.hpp"
#include "tests/harness/temporary_directory.hpp"

using namespace lamellar;

namespace {

/// Runs a test for a new checkpoint in memory and for one in files, with the means to open it.
void with_each_store(const std::function<void(const std::function<Checkpoint()>&)>& test) {
  static int count = 0;
  const std::string name = std::to_string(++count);
  test([&] { return Checkpoint::in_memory(world(), name); });
  const TemporaryDirectory scratch;
  const std::string path = world().broadcast(scratch.path().string(), 0) + "/a/b";
  test([&] { return Checkpoint(world(), path); });
  world().barrier();
}

template <class T>
struct Holding {
  template <class Archive>
  void serialize(Archive& archive) {
    archive(held);
  }

  T held;
  int unsaved = 0;
};

}  // namespace

TEST_SUITE_BEGIN("checkpoints");

TEST_CASE("a restore replaces contents however they are dealt, and fills empty handles") {
  with_each_store([](const auto& open) {
    constexpr std::size_t size = 500;
    SavedState state;
    state.make(world(), size, false);
    {
      Checkpoint checkpoint = open();
      state.track_in(checkpoint);
      state.fill(world(), 1);
      CHECK_FALSE(checkpoint.restore());
      checkpoint.save();
      state.fill(world(), 1000);
      CHECK(checkpoint.restore());
      CHECK(state.holds(world(), size, 1));
    }
    for (const bool is_made : {true, false}) {
      SavedState other;
      if (is_made) other.make(world(), size, true);
      Checkpoint checkpoint = open();
      other.track_in(checkpoint);
      CHECK(checkpoint.restore());
      CHECK(other.holds(world(), size, 1));
      if (is_made) continue;
      CHECK(other.numbers.owner(1) == state.numbers.owner(1));
      CHECK(other.waves.local_size() == state.waves.local_size());
      CHECK(other.grid.partition() == Partition::cols);
    }
  });
}

TEST_CASE("sets, bags and disjoint sets are restored, into used handles and empty ones") {
  with_each_store([](const auto& open) {
    HashSet<std::string> set(world());
    Bag<std::string> bag(world());
    DisjointSet<std::uint64_t> sets(world());
    Checkpoint checkpoint = open();
    checkpoint.track("set", set);
    checkpoint.track("bag", bag);
    checkpoint.track("sets", sets);
    for (std::uint64_t i = me(); i < 1000; i += pes()) {
      set.post_insert(std::to_string(i / 2));
      bag.post_insert(0, std::to_string(i));
      sets.post_union(i, i % 7);
    }
    checkpoint.save();
    set.post_insert("later");
    bag.insert_local("later");
    sets.post_union(0, 1);
    for (int turn = 0; turn < 2; ++turn) {
      CHECK(checkpoint.restore());
      std::array<std::uint64_t, 3> sums{};
      set.for_each([&](const std::string& key) { sums[0] += std::stoul(key); });
      bag.for_each([&](const std::string& value) { sums[1] += std::stoul(value); });
      sets.for_each(
          [&](std::uint64_t key, std::uint64_t least) { sums[2] += least == key % 7 ? 1 : 0; });
      CHECK((world().all_reduce(sums, op::sum) ==
             std::array<std::uint64_t, 3>{124'750, 499'500, 1000}));
      set = {};
      bag = {};
      sets = {};
    }
  });
}

TEST_CASE("a save waits for posts, and takes sub-arrays, local values and a parameter server") {
  with_each_store([](const auto& open) {
    const UnsafeArray<int> whole(world(), 20, Distribution::cyclic);
    const UnsafeArray<int> middle = whole.sub_array(5, 12);
    std::vector<Pe> own(me(), me());
    ParameterServer<int> server;
    Checkpoint checkpoint = open();
    checkpoint.track("middle", middle);
    checkpoint.track_local("own", own);
    if (pes() > 1) {
      server = {Roles(world(), me() % 2 == 1 ? Role::server : Role::worker), 100, 2};
      server.push({0, 99}, {1, 2, 3, 4}).detach();
      checkpoint.track("server", server);
    }
    if (me() + 1 == pes()) middle.post(op::store, 6, 42);
    checkpoint.save();
    whole.fill(1);
    own = {7, 8};
    if (pes() > 1) server.push({0, 50}, {1, 1, 1, 1}).detach();
    CHECK(checkpoint.restore());
    CHECK(whole.get(4, 9).get() == std::vector{1, 0, 0, 0, 0, 0, 0, 42, 1});
    CHECK(own == std::vector<Pe>(me(), me()));
    const int n = static_cast<int>(pes());
    if (pes() > 1)
      CHECK(server.pull({0, 50, 99}).get() == std::vector{n, 2 * n, 0, 0, 3 * n, 4 * n});
    world().barrier();
  });
}

TEST_CASE("a value may exceed the stack, and keeps the members that it does not save") {
  static Holding<std::array<char, (std::size_t{9} << 20)>> large;
  if (pes() > 2) return;
  Checkpoint checkpoint = Checkpoint::in_memory(world(), "large");
  checkpoint.track_local("large", large);
  large.held.back() = 'a';
  checkpoint.save();
  large.held.back() = 'b';
  large.unsaved = 1;
  CHECK((checkpoint.restore() && large.held.back() == 'a' && large.unsaved == 1));
}

TEST_CASE("a missing name, another type or another size throws, and changes nothing") {
  with_each_store([](const auto& open) {
    int first = 1;
    {
      const UnsafeArray<float> array(world(), 10);
      Checkpoint checkpoint = open();
      checkpoint.track("first", first);
      checkpoint.track("last", array);
      checkpoint.save();
    }
    first = 2;
    const auto restore_as = [&](const char* name, auto tracked) {
      Checkpoint checkpoint = open();
      checkpoint.track("first", first);
      checkpoint.track(name, tracked);
      checkpoint.restore();
    };
    CHECK_FAILS(Error, "it has nothing called \"other\"", restore_as("other", 0));
    CHECK_FAILS(Error,
                "holds an array of 10 float32, and the program tracks an array of 11 float32",
                restore_as("last", UnsafeArray<float>(world(), 11)));
    CHECK_FAILS(Error, "tracks an array of int32", restore_as("last", UnsafeArray<int>()));
    CHECK_FAILS(Error, "tracks a value of list<array2<uint8>>",
                restore_as("last", std::vector<std::array<std::uint8_t, 2>>()));
    CHECK(first == 2);
    restore_as("last", ReadOnlyArray<float>());
    CHECK(first == 1);
  });
}

TEST_CASE("what cannot be saved is an error on every PE") {
  with_each_store([](const auto& open) {
    const auto save = [&](auto tracked, const std::string& name = "it") {
      Checkpoint checkpoint = open();
      checkpoint.track(name, tracked);
      checkpoint.save();
    };
    CHECK_FAILS(Error, "\"it\": its handle is empty", save(Matrix<float>()));
    CHECK_FAILS(Error, "it holds a Darc", save(Holding<Darc<int>>{make_darc<int>(world(), 0)}));
    CHECK_FAILS(Error, "it holds a team", save(Holding<std::optional<Team>>{world()}));
    CHECK_FAILS(Error, "another team", save(UnsafeArray<int>(world().split(0), 1)));
    for (const std::string& name : {std::string(), std::string("\xff"), std::string(81, 'a')})
      CHECK_FAILS(Error, "1 to 80 bytes of UTF-8", save(0, name));
    if (pes() > 1) {
      CHECK_FAILS(Error, "use track_local", save(me()));
      CHECK_FAILS(Error, "PE 0 does not track the same", save(0, std::to_string(me())));
    }
    int value = 0;
    Checkpoint checkpoint = open();
    checkpoint.track("it", value);
    CHECK_FAILS(Error, "tracks \"it\" already", checkpoint.track("it", value));
    CHECK_FAILS(Error, "task", world().spawn([&] { checkpoint.save(); }).get());
    CHECK_FALSE(checkpoint.restore());
  });
}

TEST_CASE("a bag keeps values that have no bytes") {
  struct Token {};
  with_each_store([](const auto& open) {
    Bag<Token> bag(world());
    Checkpoint checkpoint = open();
    checkpoint.track("bag", bag);
    for (int i = 0; i < 100; ++i) bag.insert_local({});
    checkpoint.save();
    bag.clear();
    CHECK(checkpoint.restore());
    CHECK(bag.size() == 100 * pes());
  });
}

TEST_SUITE_END();
