// The smallest program, for the time and the memory that a PE needs to start and stop.
#include <sys/resource.h>

#include <cstdio>

#include <lamellar/lamellar.hpp>

int main() {
  lamellar::World().barrier();
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::printf("resident %.4g MB\n", static_cast<double>(usage.ru_maxrss) * 1024 / 1e6);
}
