// a string_view, span or reference cannot travel
#include <lamellar/lamellar.hpp>

void send(const lamellar::World& world) {
  world.exec_am_pe(0, [] { return std::optional<std::span<int>>(); }).get();
}
