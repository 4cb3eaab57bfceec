// an argument does not convert
#include <lamellar/lamellar.hpp>

void send(const lamellar::World& world) {
  world.post_all([](int) {}, "text");
}
