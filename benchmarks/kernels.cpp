// The kernels that `compare` runs. Each checks its result, and prints "name value unit". Rates are
// per PE. Arguments name the kernels to run; none runs all.
#include <cstdio>

#include "benchmarks/measure.hpp"

int main(int argc, char** argv) {
  using namespace bench;
  const World world;
  Kernels kernels;
  for (const auto add : {add_messaging, add_containers, add_maps, add_sorts, add_sparse,
                         add_scaling, add_tasks, add_locks})
    add(kernels);
  std::vector<std::string> names(argv + 1, argv + argc);
  const bool shorter = std::erase(names, "--short") != 0;
  const bool longer = std::erase(names, "--long") != 0;
  for (std::size_t* count : {&updates, &latency_steps, &bulk_steps})
    *count = *count * (longer ? 10 : 1) / (shorter ? 10 : 1);
  if (names.empty()) {
    for (const auto& kernel : kernels) names.push_back(kernel.first);
  }
  for (const std::string& name : names) {
    if (!kernels.contains(name)) throw lamellar::Error("there is no kernel called " + name);
    const Result result = kernels.at(name)(world);
    if (world.my_pe() == 0) std::printf("%s %.4g %s\n", name.c_str(), result.value, result.unit);
  }
}
