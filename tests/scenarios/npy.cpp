// Arrays in .npy files.
#include <complex>
#include <csignal>
#include <cstdio>
#include <map>
#include <thread>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;

template <class T>
void copy_as(const World& world, const std::string& path, Distribution distribution) {
  ReadOnlyArray<T>::load_npy(world, path, distribution).save_npy(path + ".copy");
}

// Loads each FILE as the type that its name begins with, and saves it as FILE.copy. Each PE prints
// the errors that it gets.
SCENARIO(npy_copy) {
  const World world;
  const std::map<std::string, void (*)(const World&, const std::string&, Distribution)> copiers{
      {"b1", copy_as<bool>},
      {"ch", copy_as<char>},
      {"ld", copy_as<long double>},
      {"i1", copy_as<std::int8_t>},
      {"u2", copy_as<std::uint16_t>},
      {"i8", copy_as<std::int64_t>},
      {"f4", copy_as<float>},
      {"f8", copy_as<double>},
      {"c8", copy_as<std::complex<float>>}};
  const std::array distributions{Distribution::block, Distribution::cyclic,
                                 Distribution::block_cyclic(5)};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    try {
      copiers.at(std::filesystem::path(arguments[i]).filename().string().substr(0, 2))(
          world, arguments[i], distributions[i % 3]);
    } catch (const Error& error) {
      std::puts(error.what());
    }
  }
}

// Saves the squares from 1 up to that of COUNT in FILE. With a third argument, the job is killed
// while it does: the last PE's share stays locked, and it waits until the first's is in the
// directory.
SCENARIO(npy_squares) {
  const World world;
  const std::filesystem::path path = arguments.at(0);
  const LocalLockArray<std::int64_t> squares(world, std::stoul(arguments.at(1)) + 1);
  squares.dist_iter().enumerate().for_each(
      [](std::size_t i, std::int64_t& square) { square = static_cast<std::int64_t>(i * i); });
  Event locked;
  if (arguments.size() > 2 && world.my_pe() + 1 == world.num_pes()) {
    std::thread([&] {
      const auto guard = squares.write_local_data();
      locked.set();
      for (;;) {
        for (const auto& entry : std::filesystem::directory_iterator(path.parent_path())) {
          if (entry.path() != path && entry.file_size() > 1000) std::raise(SIGKILL);
        }
      }
    }).detach();
    locked.wait();
  }
  try {
    squares.sub_array(1, squares.size()).save_npy(path);
  } catch (const Error& error) {
    std::puts(error.what());
  }
}

}  // namespace
