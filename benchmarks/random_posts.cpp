// Each PE posts 8 bytes to PEs at random, which is the worst case for batching in a large job.
// usage: random_posts [POSTS_PER_PE]
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>

#include <lamellar/lamellar.hpp>

namespace {

std::atomic<std::uint64_t> received{0};

}  // namespace

int main(int argc, char** argv) {
  const lamellar::World world;
  const std::uint64_t posts = argc > 1 ? std::stoull(argv[1]) : 200'000;
  std::mt19937_64 random(world.my_pe());

  world.barrier();
  const std::uint64_t batches_before = world.stats().batches_sent;
  const auto start = std::chrono::steady_clock::now();
  for (std::uint64_t i = 0; i < posts; ++i) {
    world.post(
        random() % world.num_pes(), [](std::uint64_t one) { received += one; }, std::uint64_t{1});
  }
  world.quiesce();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  const std::uint64_t batches =
      world.all_reduce(world.stats().batches_sent - batches_before, lamellar::op::sum);
  const std::uint64_t total = world.all_reduce(received.load(), lamellar::op::sum);
  if (total != posts * world.num_pes()) throw lamellar::Error("posts were lost");
  if (world.my_pe() != 0) return 0;
  std::printf("time %.4g s\nposts_per_batch %.4g posts\n", time.count(),
              static_cast<double>(total) / static_cast<double>(batches));
}
