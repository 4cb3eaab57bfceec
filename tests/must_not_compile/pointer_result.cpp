// a pointer means nothing on another PE
#include <lamellar/lamellar.hpp>

void send(const lamellar::World& world) {
  world.exec_am_pe(0, [] { return "text"; }).get();
}
