// give one argument for each
#include <lamellar/lamellar.hpp>

void send(const lamellar::World& world) {
  world.exec_am_all([](int, int) {}, 1).get();
}
