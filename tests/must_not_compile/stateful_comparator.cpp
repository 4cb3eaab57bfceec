// a container's comparator or hash is made afresh on arrival
#include <set>

#include <lamellar/lamellar.hpp>

using Sorted = std::set<int, bool (*)(int, int)>;

void send(const lamellar::World& world, const Sorted& sorted) {
  world.post(0, [](const Sorted&) {}, sorted);
}
