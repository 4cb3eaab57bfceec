// a handler has one signature
#include <lamellar/lamellar.hpp>

void send(const lamellar::World& world) {
  world.post(0, [](auto) {}, 1);
}
