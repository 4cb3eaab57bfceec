// a pointer means nothing on another PE
#include <lamellar/lamellar.hpp>

void send(const lamellar::World& world) {
  world.post(0, [](const std::vector<int*>&) {}, std::vector<int*>());
}
