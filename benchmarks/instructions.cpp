// For `compare instructions`, which has Callgrind count what PE 0 does inside `counted`. PE 1 runs
// natively and never sleeps, so that PE 0 hardly waits, and need not wake it.
#include <atomic>
#include <chrono>
#include <string>

#include "benchmarks/measure.hpp"

namespace {

using lamellar::World;

std::atomic<std::uint64_t> served{0};

/// On PE 0, how many barriers its peer has entered.
const lamellar::SharedMemoryRegion<std::uint64_t>* entered = nullptr;

[[gnu::noinline]] void counted(const World& world, void (*step)(const World&)) {
  step(world);
  asm volatile("" : :);  // no tail call
}

template <class T>
T get_awake(lamellar::Future<T> future) {
  while (!future.ready()) {
  }
  return future.get();
}

void let_peer_come_first() {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(3);
  while (std::chrono::steady_clock::now() < end) {
  }
}

lamellar::Future<std::uint64_t> ask(const World& world, lamellar::Pe pe) {
  return world.exec_am_pe(pe, [](std::uint64_t more) { return served += more; }, 1);
}

void barrier(const World& world, std::uint64_t step) {
  if (world.my_pe() != 0) {
    lamellar::Future<void> passed = world.async_barrier();
    get_awake(entered->swap(0, 0, step + 1));
    return get_awake(std::move(passed));
  }
  while (std::atomic_ref(entered->local().front()) <= step) {
  }
  counted(world, [](const World& own) { own.barrier(); });
}

void caller(const World& world, std::uint64_t step) {
  if (world.my_pe() == 0) return counted(world, [](const World& own) { ask(own, 1).get(); });
  while (served <= step) lamellar::yield();
}

void callee(const World& world, std::uint64_t step) {
  if (world.my_pe() != 0) return bench::require(get_awake(ask(world, 0)) == step + 1);
  while (served <= step) {
    let_peer_come_first();
    counted(world, [](const World& /*own*/) { lamellar::yield(); });
  }
}

}  // namespace

int main(int argc, char** argv) {
  const World world;
  if (argc != 3 || world.num_pes() != 2)
    throw lamellar::Error("run `instructions barrier|caller|callee STEPS` on two PEs");
  const std::map<std::string, void (*)(const World&, std::uint64_t)> kernels{
      {"barrier", barrier}, {"caller", caller}, {"callee", callee}};
  const lamellar::SharedMemoryRegion<std::uint64_t> region(world, 1);
  entered = &region;
  const auto kernel = kernels.at(argv[1]);
  for (std::uint64_t step = 0, steps = std::stoull(argv[2]); step < steps; ++step)
    kernel(world, step);
  get_awake(world.async_barrier());
}
