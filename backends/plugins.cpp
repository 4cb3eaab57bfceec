#include "backends/plugins.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "backends/cards.hpp"
#include "lib/support/features.hpp"

namespace lamellar::detail {
namespace {

/// Sets variables, and takes them out again so that they reach neither an MPI library nor a child
/// process.
class ScopedVariables {
 public:
  explicit ScopedVariables(Variables variables) : variables_(std::move(variables)) {
    for (const auto& [name, value] : variables_) setenv(name.c_str(), value.c_str(), 0);
  }
  ScopedVariables(const ScopedVariables&) = delete;
  ScopedVariables& operator=(const ScopedVariables&) = delete;
  ~ScopedVariables() {
    for (const auto& [name, value] : variables_) unsetenv(name.c_str());
  }

 private:
  const Variables variables_;
};

constexpr const char* network_symbol = "lamellar_network_plugin";

// Found as the library loads, since the path may be relative to a directory that the program
// leaves.
const std::filesystem::path library_directory = [] {
  Dl_info module{};
  dladdr(network_symbol, &module);
  std::error_code ignored;
  return std::filesystem::weakly_canonical(module.dli_fname, ignored).parent_path();
}();

}  // namespace

std::filesystem::path plugin_directory() { return library_directory; }

// A plug-in is never unloaded: its libraries leave threads and exit handlers behind.
const void* find_plugin(const std::filesystem::path& directory, std::string_view name,
                        const char* symbol_name) {
  const std::filesystem::path path = directory / fmt::format("liblamellar-{}.so", name);
  void* const module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* const symbol = module != nullptr ? dlsym(module, symbol_name) : nullptr;
  if (symbol == nullptr) {
    throw ConfigError(fmt::format(
        "cannot load the {} back end: {}; install its plug-in and library on every host", name,
        dlerror()));
  }
  const std::string_view version = *static_cast<const char* const*>(symbol);
  if (version != LAMELLAR_VERSION) {
    throw ConfigError(
        fmt::format("{} is from lamellar {}, but the library is {}; install both from one build",
                    path.string(), version, LAMELLAR_VERSION));
  }
  return symbol;
}

std::unique_ptr<NetworkLamella> open_network(const std::filesystem::path& directory,
                                             std::string_view name, const NetworkOptions& options,
                                             const NetworkSite& site) {
  const ScopedVariables environment(library_defaults(name, site));
  return load_plugin<NetworkPlugin>(directory, name, network_symbol).open(options);
}

std::vector<std::string> find_devices(const std::filesystem::path& directory,
                                      std::string_view name) {
  const ScopedVariables environment(library_defaults(name, {1, !find_cards().empty(), {}}));
  return load_plugin<NetworkPlugin>(directory, name, network_symbol).devices();
}

std::unique_ptr<CardAtomics> open_card_atomics(const std::filesystem::path& directory,
                                               const std::string& device) {
  const std::string name = DeviceName(device).card;
  if (!features::verbs || std::ranges::count(find_cards(), name, &Card::name) == 0) return nullptr;
  return load_plugin<AtomicsPlugin>(directory, "verbs", "lamellar_atomics_plugin").open(device);
}

}  // namespace lamellar::detail
