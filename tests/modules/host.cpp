// Sends handlers that live in several modules. The arguments are the paths of those to load.
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using scenario::require;

using Ask = int (*)(const Team&, Pe);

Ask load(const std::string& path) {
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  require(module != nullptr, "loaded " + path);
  return reinterpret_cast<Ask>(dlsym(module, "ask"));
}

SCENARIO(any_order) {
  const World world;
  std::vector<Ask> asks(arguments.size());
  for (std::size_t turn = 0; turn < asks.size(); ++turn) {
    const std::size_t index = (turn + world.my_pe()) % asks.size();
    asks[index] = load(arguments[index]);
  }
  const auto address = reinterpret_cast<std::uintptr_t>(asks[0]);
  require(world.all_reduce(address, op::min) != world.all_reduce(address, op::max),
          "addresses differ between PEs");
  for (Pe pe = 0; pe < world.num_pes(); ++pe) {
    require(world.exec_am_pe(pe, [] { return 0; }).get() == 0, "the executable's handler ran");
    for (std::size_t index = 0; index < asks.size(); ++index) {
      require(asks[index](world, pe) == 11 * static_cast<int>(index + 1),
              "the module's own handlers ran");
    }
  }
}

SCENARIO(loaded_on_one_pe) {
  const World world;
  if (world.my_pe() != 0) return;
  Ask ask = nullptr;
  for (const std::string& path : arguments) ask = load(path);
  require(ask != nullptr, "a module was named");
  ask(world, 1);
}

}  // namespace
