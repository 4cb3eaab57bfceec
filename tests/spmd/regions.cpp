#include <sys/mman.h>

#include <atomic>
#include <numeric>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;

namespace {

std::vector<std::uint8_t> pattern(Pe pe, std::size_t size) {
  std::vector<std::uint8_t> bytes(size);
  for (std::size_t i = 0; i < size; ++i)
    bytes[i] = static_cast<std::uint8_t>(1 + (i + pe + size) % 251);
  return bytes;
}

}  // namespace

TEST_SUITE_BEGIN("regions");

TEST_CASE("puts and gets are exact on either side of each size at which the path changes") {
  constexpr std::size_t piece = 256 << 10;
  for (const std::size_t size : {std::size_t{0}, std::size_t{1}, std::size_t{4097}, piece - 1,
                                 piece, piece + 1, 20 * piece + 3}) {
    const SharedMemoryRegion<std::uint8_t> region(world(), size + 2);
    region.put(next_pe(), 1, pattern(me(), size)).get();
    world().barrier();
    CHECK(std::ranges::equal(region.local().subspan(1, size), pattern(previous_pe(), size)));
    CHECK((region.local().front() == 0 && region.local().back() == 0));
    CHECK((region.get(next_pe(), 1, size).get() == pattern(me(), size)));
    std::vector<std::uint8_t> target(size);
    region.get_into(next_pe(), 1, target).detach();
    CHECK((target == pattern(me(), size)));
  }
}

TEST_CASE("put_from and get_into stage nothing that is large") {
  constexpr std::size_t least = 32 << 10;
  for (const std::size_t size : {std::size_t{0}, least - 1, least, 160 * least + 3}) {
    const SharedMemoryRegion<std::uint8_t> region(world(), size + 2);
    const std::vector<std::uint8_t> source = pattern(me(), size);
    std::vector<std::uint8_t> target(size);
    world().quiesce();
    const std::uint64_t used = world().stats().heap_used;
    world().barrier();
    region.put_from(next_pe(), 1, source).detach();  // which waits, as it borrows
    region.get_into(next_pe(), 1, target).get();
    CHECK((size < least || world().stats().heap_used <= used));
    CHECK((target == source));
    world().barrier();
    CHECK(std::ranges::equal(region.local().subspan(1, size), pattern(previous_pe(), size)));
    CHECK((region.local().front() == 0 && region.local().back() == 0));
  }
}

TEST_CASE("memory that is unmapped and mapped again at its address is not taken for the old") {
  constexpr std::size_t size = 256 << 10;
  const SharedMemoryRegion<std::uint8_t> region(world(), size);
  void* address = nullptr;
  for (std::uint8_t turn = 1; turn <= 4; ++turn) {
    address = mmap(address, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const std::span memory(static_cast<std::uint8_t*>(address), 2 * size);
    std::ranges::fill(memory.first(size), turn);
    region.put_from(next_pe(), 0, memory.first(size)).get();
    region.get_into(next_pe(), 0, memory.last(size)).get();
    CHECK(std::ranges::count(memory, turn) == 2 * size);
    munmap(address, 2 * size);
  }
}

TEST_CASE("put_from takes constants and temporaries, and serves the other kinds of memory") {
  static constexpr std::array<std::int32_t, 20'000> constants{1, 2, 3};
  const SharedMemoryRegion<std::int32_t> region(world(), constants.size());
  region.put_from(next_pe(), 0, constants).get();
  Future<void> put = region.put_from(next_pe(), 2, std::vector<std::int32_t>(10'000, 7));
  put.get();
  CHECK(region.get(next_pe(), 0, 3).get() == std::vector<std::int32_t>{1, 2, 7});
  CHECK_FAILS(Error, "out of range", region.put_from(0, 1, constants));

  const OneSidedMemoryRegion<std::int32_t> own(world(), constants.size());
  own.put_from(0, constants).get();
  CHECK(own.local()[2] == 3);

  std::vector<std::int32_t> values(20'000 * pes());
  std::iota(values.begin(), values.end(), 0);
  for (const Distribution layout : {Distribution::block, Distribution::cyclic}) {
    const UnsafeArray<std::int32_t> array(world(), values.size() + 1, layout);
    if (me() == 0) array.put_from(1, values).get();
    world().barrier();
    CHECK((array.get(1, values.size()).get() == values));
  }
}

TEST_CASE("many gets at once each give their own element") {
  const SharedMemoryRegion<std::size_t> region(world(), 300);
  std::iota(region.local().begin(), region.local().end(), 1000 * me());
  world().barrier();
  std::vector<Future<std::vector<std::size_t>>> gets;
  for (std::size_t i = 0; i < region.size(); ++i) gets.push_back(region.get(next_pe(), i, 1));
  for (std::size_t i = 0; i < region.size(); ++i) CHECK(gets[i].get()[0] == 1000 * next_pe() + i);
}

TEST_CASE("the bytes cross the network exactly when the target is far") {
  const SharedMemoryRegion<char> region(world(), 100'000);
  const bool far = next_pe() != me() && is_far(next_pe());
  world().quiesce();
  const Stats before = world().stats();
  region.put(next_pe(), 0, std::string(100'000, 'x')).detach();
  world().wait_all();
  CHECK(world().stats().network_transfer_bytes - before.network_transfer_bytes ==
        (far ? 100'000 : 0));
  CHECK(world().stats().messages_sent == before.messages_sent);
  world().barrier();
  CHECK(region.local().back() == 'x');
}

TEST_CASE("a sub-region shares the memory, travels, and has bounds of its own") {
  const Team team = world().split(0, -static_cast<int>(me()));
  const SharedMemoryRegion<Pe> whole(team, pes() + 5);
  const auto part = whole.sub_region(1, pes() + 4).sub_region(2, pes() + 2);
  part.put_all(team.my_pe(), {me() + 10}).get();
  team.barrier();
  for (Pe rank = 0; rank < pes(); ++rank)
    CHECK(whole.local()[3 + rank] == team.world_pe(rank) + 10);
  const auto first = [](const SharedMemoryRegion<Pe>& there) {
    return there.local().front() + there.size();
  };
  CHECK(world().exec_am_pe(next_pe(), first, part).get() == team.world_pe(0) + 10 + pes());

  CHECK_FAILS(Error, "2 elements from index " + std::to_string(pes() - 1),
              part.put(0, pes() - 1, {1, 2}));
  CHECK_FAILS(Error, "from index -1", part.get(0, static_cast<Pe>(-1), 2));
  CHECK_FAILS(Error, "out of range", part.fetch_add(0, pes(), 1));
  CHECK_FAILS(Error, "out of range", part.sub_region(1, 0));
  CHECK_FAILS(Error, "there is no PE", part.get(pes(), 0, 1));
  CHECK_FAILS(Error, "empty", SharedMemoryRegion<int>().local());
  CHECK_FAILS(OutOfMemory, "cannot allocate", SharedMemoryRegion<int>(world(), ~Pe{0}));
  if (pes() > 1) CHECK_FAILS(CollectiveMismatch, "size of", SharedMemoryRegion<int>(world(), me()));
  const Atomics own = me() == 0 ? Atomics::cpu : Atomics::network;
  if (pes() > 1) CHECK_FAILS(CollectiveMismatch, "", SharedMemoryRegion<int>(world(), 1, own));
}

TEST_CASE_TEMPLATE("atomics are exact", Word, std::int32_t, std::uint64_t) {
  Atomics atomics = Atomics::cpu;
  SUBCASE("by the CPU") {}
  SUBCASE("by a card, where there is one") { atomics = Atomics::network; }
  const SharedMemoryRegion<Word> words(world(), 3, atomics);
  const int by_card = words.has_network_atomics() ? 1 : 0;
  CHECK(world().all_reduce(by_card, op::sum) == by_card * static_cast<int>(pes()));
  CHECK((by_card == 0 || (atomics == Atomics::network && sizeof(Word) == 8)));
  std::vector<Future<Word>> tickets(500);
  for (Future<Word>& ticket : tickets) ticket = words.fetch_add(0, 0, 1);
  std::vector<Word> all = world().all_gatherv(when_all(std::move(tickets)).get());
  std::ranges::sort(all);
  CHECK((std::ranges::adjacent_find(all) == all.end() &&
         all.back() == static_cast<Word>(all.size() - 1)));

  const auto minus_two = static_cast<Word>(-2);
  const auto [won, previous] = words.compare_exchange(pes() - 1, 1, 0, minus_two).get();
  CHECK(previous == (won ? 0 : minus_two));
  CHECK(world().all_reduce(int{won}, op::sum) == 1);
  CHECK(words.swap(next_pe(), 2, minus_two).get() == 0);
  CHECK(words.fetch_add(next_pe(), 2, 3).get() == minus_two);
  CHECK(words.swap(next_pe(), 2, 5).get() == 1);
  world().barrier();
  CHECK(words.local()[2] == 5);
}

TEST_CASE_TEMPLATE("a signal comes after its data", Signal, std::uint32_t, std::uint64_t) {
  constexpr std::size_t size = 40'000;
  const SharedMemoryRegion<std::uint64_t> data(world(), size);
  const SharedMemoryRegion<Signal> signals(world(), 2, Atomics::network);
  for (std::uint32_t round = 1; round <= 20; ++round) {
    data.put_signal(next_pe(), 0, std::vector<std::uint64_t>(size, round), signals, 0).detach();
    CHECK(signals.wait_until(0, round) == round);
    CHECK(std::ranges::count(data.local(), round) == size);
    // A plain atomic ends a wait too.
    signals.fetch_add(previous_pe(), 1, 1).detach();
    signals.wait_until(1, round);
  }
  CHECK_FAILS(Error, "out of range", data.put_signal(0, 0, {1}, signals, 2));
}

TEST_CASE(
    "a one-sided region names its owner's memory wherever it goes, and lives while it is held") {
  using Region = OneSidedMemoryRegion<std::int64_t>;
  static Region kept;
  const auto forward = [](Context& here, const Region& sent) {
    sent.put(0, {7}).get();
    here.team().post(next_pe(), [](const Region& again) { kept = again; }, sent);
  };
  world().post(next_pe(), forward, Region(world(), 1 << 20).sub_region(10, 14));
  world().quiesce();
  CHECK(kept.owner() == (me() + 2 * pes() - 2) % pes());
  CHECK(kept.fetch_add(0, 1).get() == 7);
  CHECK(kept.compare_exchange(0, 8, 9).get().exchanged);
  kept.put_signal(1, {5, 6}, kept, 3).get();
  CHECK(kept.get(0, 4).get() == std::vector<std::int64_t>{9, 5, 6, 1});
  if (kept.owner() != me()) CHECK_FAILS(Error, "memory is on world PE", kept.local());

  world().quiesce();
  const std::uint64_t used = world().stats().heap_used;
  world().barrier();
  kept = {};
  world().quiesce();
  CHECK(world().stats().heap_used + (4 << 20) < used);
}

TEST_SUITE_END();
