#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/library_defaults.hpp"
#include "backends/network.hpp"

// The network back ends are loaded only when chosen, as merely loading their libraries takes time
// and signals. Each call throws ConfigError if the plug-in or its library cannot be loaded.
namespace lamellar::detail {

/// Where the library itself is.
std::filesystem::path plugin_directory();

const void* find_plugin(const std::filesystem::path& directory, std::string_view name,
                        const char* symbol_name);

/// `Plugin` is the type of that symbol, and begins with the version.
template <class Plugin>
const Plugin& load_plugin(const std::filesystem::path& directory, std::string_view name,
                          const char* symbol_name) {
  static_assert(offsetof(Plugin, version) == 0);
  return *static_cast<const Plugin*>(find_plugin(directory, name, symbol_name));
}

std::unique_ptr<NetworkLamella> open_network(const std::filesystem::path& directory,
                                             std::string_view name, const NetworkOptions& options,
                                             const NetworkSite& site);

/// The devices or providers that the back end finds on this host.
std::vector<std::string> find_devices(const std::filesystem::path& directory,
                                      std::string_view name);

/// Null unless the device of a Path is a card with atomics, and the build has the verbs plug-in.
std::unique_ptr<CardAtomics> open_card_atomics(const std::filesystem::path& directory,
                                               const std::string& device);

}  // namespace lamellar::detail
