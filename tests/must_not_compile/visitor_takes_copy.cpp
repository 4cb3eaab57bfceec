// a visitor that takes the entry by value
#include <lamellar/lamellar.hpp>

void send(const lamellar::HashMap<int, int>& map) {
  map.post_visit(1, [](int count) { return ++count; });
}
