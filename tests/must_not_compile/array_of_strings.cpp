// an array's elements must be trivially copyable
#include <lamellar/lamellar.hpp>

void make(const lamellar::World& world) {
  const lamellar::AtomicArray<std::string> names(world, 10);
}
