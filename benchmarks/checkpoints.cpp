// usage: checkpoints saves|restart|fill|restore DIRECTORY
// Saves of 100 MB a PE beside plain copies and writes; the time from a kill to the end of a
// restore, under `--max-restarts 1`; and a map of 10 million entries as it is filled, and restored.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "benchmarks/measure.hpp"

namespace {

using namespace bench;
using lamellar::Checkpoint;
using Numbers = lamellar::UnsafeArray<std::uint64_t>;
using Path = std::filesystem::path;

constexpr std::size_t bytes_per_pe = 100'000'000;
constexpr std::uint64_t entries = 10'000'000;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void print(const World& world, const char* name, double time) {
  if (world.my_pe() == 0) std::printf("%s %.4g ms\n", name, 1000 * time);
}

double once(const World& world, const std::function<void()>& run) {
  world.barrier();
  const double start = now();
  run();
  world.quiesce();
  return now() - start;
}

Numbers make_numbers(const World& world) {
  return {world, world.num_pes() * bytes_per_pe / sizeof(std::uint64_t)};
}

void saves(const World& world, const Path& directory) {
  const Numbers numbers = make_numbers(world);
  numbers.fill(7);
  const std::uint64_t* const own = numbers.local_data().data();
  std::vector<std::uint64_t> copy(numbers.local_size());
  print(world, "memcpy", seconds(world, [&] { std::memcpy(copy.data(), own, bytes_per_pe); }));
  require(copy.back() == 7);

  Checkpoint in_memory = Checkpoint::in_memory(world, "numbers");
  in_memory.track("numbers", numbers);
  print(world, "first_save_in_memory", once(world, [&] { in_memory.save(); }));
  print(world, "save_in_memory", seconds(world, [&] { in_memory.save(); }));

  Checkpoint in_files(world, directory / "numbers");
  in_files.track("numbers", numbers);
  const Path plain = directory / std::to_string(world.my_pe());
  print(world, "write_and_sync", seconds(world, [&] {
          const int file = open(plain.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
          require(write(file, own, bytes_per_pe) == bytes_per_pe && fsync(file) == 0 &&
                  close(file) == 0);
        }));
  print(world, "save_to_files", seconds(world, [&] { in_files.save(); }));
}

void restart(const World& world, const Path& directory) {
  const Numbers numbers = make_numbers(world);
  Checkpoint checkpoint = Checkpoint::in_memory(world, "numbers");
  checkpoint.track("numbers", numbers);
  if (checkpoint.restore()) {
    double killed = 0;
    std::ifstream(directory / "killed") >> killed;
    print(world, "kill_to_restored", now() - killed);
    return require(numbers.sum().get() == 7 * numbers.size());
  }
  numbers.fill(7);
  for (int saves = 0; saves < 3; ++saves) checkpoint.save();
  if (world.my_pe() == 1) {
    std::ofstream(directory / "killed") << std::fixed << now();
    std::raise(SIGKILL);
  }
}

void fill_or_restore(const World& world, const Path& directory, bool fills) {
  const lamellar::HashMap<std::uint64_t, std::uint64_t> map(world);
  Checkpoint checkpoint(world, directory / "map");
  checkpoint.track("map", map);
  print(world, fills ? "map_fill" : "map_restore", once(world, [&] {
          if (!fills) return require(checkpoint.restore());
          for (std::uint64_t key = world.my_pe(); key < entries; key += world.num_pes()) {
            map.post_visit(
                key, [](std::uint64_t& value, std::uint64_t given) { value = given; }, key);
          }
        }));
  require(map.size() == entries);
  if (fills) checkpoint.save();
}

}  // namespace

int main(int argc, char** argv) {
  const World world;
  require(argc == 3);
  const std::string mode = argv[1];
  if (mode == "saves") {
    saves(world, argv[2]);
  } else if (mode == "restart") {
    restart(world, argv[2]);
  } else {
    fill_or_restore(world, argv[2], mode == "fill");
  }
}
