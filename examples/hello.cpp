// Each PE asks the next one to greet it.
//
//     lamellar-run -n 4 build/examples/hello
#include <iostream>
#include <string>

#include <lamellar/lamellar.hpp>

namespace {

std::string greeting(lamellar::Pe from, lamellar::Pe to) {
  return "hello from PE " + std::to_string(from) + " to PE " + std::to_string(to);
}

}  // namespace

int main() {
  const lamellar::World world;
  const lamellar::Pe next = (world.my_pe() + 1) % world.num_pes();

  // The lambda runs on `next`, and get() waits for its result.
  const auto greet = [](lamellar::Context& here) {
    return greeting(here.my_pe(), here.source_pe());
  };
  const std::string answer = world.exec_am_pe(next, greet).get();

  std::cout << answer << '\n';
  return answer == greeting(next, world.my_pe()) ? 0 : 1;
}
