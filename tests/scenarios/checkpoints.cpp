#include <iostream>

#include "tests/harness/saved_state.hpp"
#include "tests/harness/scenario.hpp"

namespace {

using lamellar::Checkpoint;
using lamellar::World;

/// Prints what each PE caught, so that a test can see that it is the same on all.
void print_errors_of(const auto& work) {
  try {
    work();
  } catch (const lamellar::Error& error) {
    std::cout << error.what() << '\n';
  }
}

// DIRECTORY SIZE SALT
SCENARIO(saves_a_state) {
  const World world;
  print_errors_of([&] {
    SavedState state;
    state.make(world, std::stoul(arguments.at(1)), false);
    state.fill(world, std::stoi(arguments.at(2)));
    Checkpoint checkpoint(world, arguments.at(0));
    state.track_in(checkpoint);
    checkpoint.save();
  });
}

// The same arguments. A restore that fails must leave all as it was.
SCENARIO(restores_a_state) {
  const World world;
  const std::size_t size = std::stoul(arguments.at(1));
  constexpr int salt_before = 77;
  SavedState state;
  state.make(world, size, world.num_pes() % 2 == 0);
  state.fill(world, salt_before);
  bool is_restored = false;
  print_errors_of([&] {
    Checkpoint checkpoint(world, arguments.at(0));
    state.track_in(checkpoint);
    is_restored = checkpoint.restore();
    if (!is_restored) std::cout << "nothing to restore\n";
  });
  scenario::require(
      state.holds(world, size, is_restored ? std::stoi(arguments.at(2)) : salt_before),
      "the state is right");
}

// DIRECTORY. Saves a server's keys and a value of each PE's, or prints what it finds of them.
SCENARIO(checkpoints_a_server) {
  using lamellar::Role;
  const World world;
  const lamellar::Roles roles(world, world.my_pe() == 0 ? Role::worker : Role::server);
  const lamellar::ParameterServer<float> server(roles, 1000, 2);
  std::uint64_t own = world.my_pe();
  Checkpoint checkpoint(world, arguments.at(0));
  checkpoint.track("server", server);
  if (checkpoint.restore()) {
    for (const float value : server.pull({1, 2, 999}).get()) std::cout << value << ' ';
    std::cout << '\n';
    own = 99;
    checkpoint.track_local("own", own);
    print_errors_of(
        [&] { scenario::require(checkpoint.restore() && own == world.my_pe(), "its own"); });
  } else {
    if (world.my_pe() == 0) server.push({1, 999}, {0.5, 1.5, 2.5, 3.5}).detach();
    checkpoint.track_local("own", own);
    checkpoint.save();
  }
}

// DIRECTORY
SCENARIO(holds_a_checkpoint) {
  const World world;
  const Checkpoint checkpoint(world, arguments.at(0));
  std::cout << "held" << std::endl;  // NOLINT(performance-avoid-endl)
  std::cin.get();
}

}  // namespace
