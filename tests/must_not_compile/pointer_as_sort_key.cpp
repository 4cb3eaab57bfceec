// a sort's key cannot be a pointer
#include <lamellar/lamellar.hpp>

struct Named {
  char name[8];
};

void sort(const lamellar::UnsafeArray<Named>& all) {
  all.sort_by([](const Named& each) { return each.name; });
}
