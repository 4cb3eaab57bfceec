// A handler that calls itself on other PEs, and waits for the answers: Fibonacci numbers.
//
//     lamellar-run -n 4 build/examples/recursive
#include <cstdint>
#include <iostream>

#include <lamellar/lamellar.hpp>

namespace {

std::uint64_t fibonacci(lamellar::Context& here, unsigned n) {
  if (n < 2) return n;
  const lamellar::Team team = here.team();
  auto first = team.exec_am_pe((here.my_pe() + 1) % here.num_pes(), fibonacci, n - 1);
  auto second = team.exec_am_pe((here.my_pe() + 2) % here.num_pes(), fibonacci, n - 2);
  return first.get() + second.get();  // suspends this handler, and lets others run
}

}  // namespace

int main() {
  const lamellar::World world;
  if (world.my_pe() != 0) return 0;  // the World's destructor serves messages until all is done

  const std::uint64_t result = world.exec_am_pe(0, fibonacci, 16).get();
  std::cout << "fibonacci(16): " << result << '\n';
  return result == 987 ? 0 : 1;
}
