// a lambda that captures cannot travel
#include <lamellar/lamellar.hpp>

void send(const lamellar::World& world) {
  int x = 1;
  world.post(0, [x] { return x; });
}
