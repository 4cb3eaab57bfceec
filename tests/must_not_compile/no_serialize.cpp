// this type cannot travel
#include <lamellar/lamellar.hpp>

struct Named {
  std::string name;
};

void send(const lamellar::World& world) {
  world.post(0, [](const Named&) {}, Named{});
}
