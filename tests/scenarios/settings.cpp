// What each setting changes, as "name value" lines from PE 0.
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <thread>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using scenario::require;
using scenario::status_field;

void report(const World& world, const char* name, std::uint64_t value) {
  if (world.my_pe() == 0) std::printf("%s %s\n", name, std::to_string(value).c_str());
}

/// Reports what PE 0 has sent, once all of it has been handled.
void report_traffic(const World& world, const Stats& before) {
  world.wait_all();
  const Stats after = world.stats();
  report(world, "bytes", after.bytes_sent - before.bytes_sent);
  report(world, "batches", after.batches_sent - before.batches_sent);
  report(world, "heap_peak", after.heap_peak);
}

// PE 0 sends COUNT messages of SIZE bytes while PE 1 is stopped, and then lets it go on.
SCENARIO(to_a_stopped_pe) {
  const World world;
  const pid_t peer = world.all_reduce(world.my_pe() == 1 ? getpid() : 0, op::sum);
  if (world.my_pe() == 0) {
    kill(peer, SIGSTOP);
    for (const auto& thread :
         std::filesystem::directory_iterator("/proc/" + std::to_string(peer) + "/task")) {
      while (status_field("State:", thread.path()) != "T") yield();
    }
    const std::string text(std::stoul(arguments.at(1)), 'x');
    const auto check = [](const std::string& got, std::size_t size) {
      require(got == std::string(size, 'x'), "the message is whole");
    };
    for (int left = std::stoi(arguments.at(0)); left > 0; --left)
      world.post(1, check, text, text.size());
    report(world, "announced_at_once", world.stats().announcements);
    report(world, "pools_at_once", world.stats().heap_pools);
    kill(peer, SIGCONT);
    world.wait_all();
  }
  world.barrier();
  const Stats own = world.stats();
  report(world, "announced", own.announcements);
  report(world, "puts", own.puts);
  report(world, "gets", world.all_reduce(own.gets, op::sum));
  report(world, "moved", world.all_reduce(own.network_transfer_bytes, op::sum));
  report(world, "peer_pools", world.all_reduce(own.heap_pools * world.my_pe(), op::sum));
}

// COUNT messages of SIZE bytes, to two handlers in turn.
SCENARIO(interleaved) {
  const World world;
  const std::string text(world.my_pe() == 0 ? std::stoul(arguments.at(1)) : 0, 'x');
  const Stats before = world.stats();
  for (int left = std::stoi(arguments.at(0)); left > 0 && world.my_pe() == 0; --left) {
    if (left % 2 == 0) world.post(1, [](const std::string&) {}, text);
    if (left % 2 == 1) world.post(1, [](const std::string&, Pe) {}, text, 0);
  }
  report_traffic(world, before);
  report(world, "resident_peak", std::stoul(status_field("VmHWM:")) * 1024);
}

// Texts of 1 and of 150 bytes in turn, to one handler.
SCENARIO(mixed_texts) {
  const World world;
  const Stats before = world.stats();
  for (std::size_t i = 0; i < 200 && world.my_pe() == 0; ++i)
    world.post(1, [](const std::string&) {}, std::string(i % 2 == 0 ? 1 : 150, 'x'));
  report_traffic(world, before);
}

// Small and large replies in turn, which share a handler.
SCENARIO(mixed_replies) {
  const World world;
  if (world.my_pe() != 0) return;
  for (int i = 0; i < 100; ++i) {
    world.exec_am_pe(1, [] {}).detach();
    world.exec_am_pe(1, [] { return std::array<char, 3000>{}; }).detach();
  }
  world.wait_all();
  report(
      world, "batches",
      world.exec_am_pe(1, [](Context& here) { return here.world().stats().batches_sent; }).get());
}

SCENARIO(batch_of_offsets) {
  const World world;
  const AtomicArray<int> array(world, 200);
  const Stats before = world.stats();
  if (world.my_pe() == 0) array.batch_add(std::vector(10'000, 199), 1).get();
  report_traffic(world, before);
}

SCENARIO(large_batch) {
  const World world;
  for (const auto& [name, size] : {std::pair("helpers", 100'000), {"combining", 200}}) {
    const AtomicArray<int> array(world, size);
    const std::uint64_t before = world.stats().tasks_spawned;
    array.batch_add(std::vector(1'000'000, 199), 1).get();
    report(world, name, world.stats().tasks_spawned - before);
    require(array.load(199).get() == 1'000'000, "every index was applied once");
  }
}

SCENARIO(one_barrier) {
  const World world;
  const Stats before = world.stats();
  world.barrier();
  report_traffic(world, before);
}

// The main thread never waits, so another must take its task.
SCENARIO(task_for_another_thread) {
  const World world;
  std::atomic<bool> ran{false};
  world.spawn([&] { ran = true; }).detach();
  while (!ran) std::this_thread::yield();
  report(world, "steals", world.stats().steals);
  world.wait_all();
}

SCENARIO(megabyte_of_stack) {
  const World world;
  world
      .spawn([] {
        std::array<volatile char, 1 << 20>
            frame;  // NOLINT(*-member-init): from the top, as it grows
        for (std::size_t at = frame.size(); at-- > 0;) frame[at] = 1;
      })
      .get();
}

SCENARIO(heap_use) {
  const World world;
  const auto shared_bytes = [] { return std::stoul(status_field("RssShmem:")) * 1024; };
  {
    const AtomicArray<std::uint64_t> array(world, world.num_pes() << 21);
    report(world, "untouched", shared_bytes());
    for (const auto element : array.local_data()) element.store(1);
    report(world, "touched", shared_bytes());
    const Stats job = world.stats(Stats::Of::job);
    report(world, "capacity", world.stats().heap_capacity);
    report(world, "job_capacity", job.heap_capacity);
    report(world, "job_used", job.heap_used);
    report(world, "job_peak", job.heap_peak);
    world.barrier();
  }
  world.quiesce();
  report(world, "freed", shared_bytes());
}

// As in a container: no PE may read another's memory.
SCENARIO(unreadable) {
  prctl(PR_SET_DUMPABLE, 0);
  const World world;
  const pid_t peer = world.exec_am_pe(scenario::next_pe(world), getpid).get();
  char byte = 0;
  const iovec place{&byte, 1};
  require(process_vm_readv(peer, &place, 1, &place, 1, 0) == -1 && errno == EPERM,
          "reads are refused");

  const AtomicArray<std::uint64_t> array(world, std::size_t{16} << 20);
  for (const auto element : array.local_data()) element.store(1);
  world.barrier();
  require(array.sum().get() == array.size(), "twice the size of /dev/shm is in use");
  world.exec_am_all([](const std::string&) {}, std::string(1 << 20, 'x')).get();
}

// Each PE prints why it cannot have its share of BYTES. A smaller array must then work.
SCENARIO(too_large) {
  const World world;
  try {
    const AtomicArray<char> array(world, std::stoul(arguments.at(0)) * world.num_pes());
  } catch (const OutOfMemory& error) {
    std::puts(error.what());
  }
  const AtomicArray<int> array(world, 1000);
  array.batch_add({999}, 1).get();
  world.barrier();
  require(array.sum().get() == static_cast<std::int64_t>(world.num_pes()), "a small array works");
}

}  // namespace
