// Uses that the release's examples do not make, and that must go on compiling.
#include <lamellar/lamellar.hpp>

std::string to_string(lamellar::Role /*role*/) { return "a role"; }

std::string name_of(const lamellar::Roles& roles) { return to_string(roles.role()); }

struct Total {
  Total() = default;
  explicit Total(int value) : value(value) {}
  Total(const Total&) = default;
  Total& operator=(Total&&) = default;

  int value = 0;
};

auto total_of(const lamellar::ReadOnlyArray<int>& array) {
  return array.local_iter()
      .map([](int value) { return Total(value); })
      .reduce([](const Total& one, const Total& other) { return Total(one.value + other.value); });
}
