// a string_view, span or reference cannot travel
#include <lamellar/lamellar.hpp>

void send(const lamellar::World& world) {
  world.post(0, [](std::string_view) {}, "text");
}
