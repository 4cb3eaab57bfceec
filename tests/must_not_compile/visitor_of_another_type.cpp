// this visitor takes another type than the container's values
#include <lamellar/lamellar.hpp>

void count(const lamellar::HashMap<int, long>& map) {
  map.post_visit(1, [](int& count) { ++count; });
}
