#include <cstdio>
#include <cstdlib>

#include "tests/harness/scenario.hpp"

namespace {

std::map<std::string, scenario::Body>& scenarios() {
  static std::map<std::string, scenario::Body> all;
  return all;
}

}  // namespace

bool scenario::add(const char* name, Body body) noexcept {
  if (scenarios().emplace(name, body).second) return true;
  std::fprintf(stderr, "two scenarios are called %s\n", name);
  std::abort();
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  scenarios().at(argv[1])({argv + 2, argv + argc});
}
