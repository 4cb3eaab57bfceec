// a handler gets copies
#include <lamellar/lamellar.hpp>

void send(const lamellar::World& world) {
  world.post(0, [](int&) {}, 1);
}
