// this type cannot travel
#include <lamellar/lamellar.hpp>

struct Path : std::vector<int> {
  int cost;
};

void send(const lamellar::World& world) {
  world.post(0, [](const Path&) {}, Path{});
}
