// a loop over an AtomicArray gives each element as an AtomicElement
#include <lamellar/lamellar.hpp>

void fill(const lamellar::AtomicArray<int>& array) {
  array.dist_iter().for_each([](int& element) { element = 1; });
}
