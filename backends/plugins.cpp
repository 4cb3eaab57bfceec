#include "backends/plugins.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include <fmt/format.h>

namespace lamellar::detail {
namespace {

struct Default {
  std::string_view network;
  const char* name;
  const char* value;
  bool (*applies)() = nullptr;
};

/// UCX warns of a setting that it has not used, and the two sizes must match.
bool may_size_tcp_segments() {
  const char* const setting = std::getenv("UCX_TLS");
  const std::string_view transports = setting != nullptr ? setting : "all";
  const bool listed = transports == "all" || transports.find("tcp") != std::string_view::npos;
  return listed != transports.starts_with('^') && std::getenv("UCX_TCP_TX_SEG_SIZE") == nullptr &&
         std::getenv("UCX_TCP_RX_SEG_SIZE") == nullptr;
}

// The libraries read these as they load, too early for any call of theirs.
constexpr auto defaults = std::to_array<Default>({
    // Signals stay the program's, and so does its standard output.
    {"ucx", "UCX_HANDLE_ERRORS", "none"},
    {"ucx", "UCX_DEBUG_SIGNO", "0"},
    {"ucx", "UCX_LOG_FILE", "stderr"},
    {"libfabric", "IPATH_NO_BACKTRACE", "1"},
    {"libfabric", "HFI_NO_BACKTRACE", "1"},
    // The patch of mmap crashes ThreadSanitizer, and its cache would serve only large collectives.
    {"ucx", "UCX_MEM_EVENTS", "n"},
    // Over TCP, these triple the bandwidth.
    {"ucx", "UCX_TCP_TX_SEG_SIZE", "256k", may_size_tcp_segments},
    {"ucx", "UCX_TCP_RX_SEG_SIZE", "256k", may_size_tcp_segments},
    // RxM would otherwise take 70 MB for receives that commands never need.
    {"libfabric", "FI_OFI_RXM_MSG_RX_SIZE", "128"},
    {"libfabric", "FI_OFI_RXM_RX_SIZE", "128"},
});

/// Sets a network's defaults where the user has set nothing, and takes them out again so that they
/// reach neither an MPI library nor a child process.
class ScopedDefaults {
 public:
  explicit ScopedDefaults(std::string_view network) {
    for (const Default& each : defaults) {
      if (each.network != network || std::getenv(each.name) != nullptr) continue;
      if (each.applies == nullptr || each.applies()) set_.push_back(&each);
    }
    for (const Default* each : set_) setenv(each->name, each->value, 0);
  }
  ScopedDefaults(const ScopedDefaults&) = delete;
  ScopedDefaults& operator=(const ScopedDefaults&) = delete;
  ~ScopedDefaults() {
    for (const Default* each : set_) unsetenv(each->name);
  }

 private:
  std::vector<const Default*> set_;
};

/// A plug-in is never unloaded: its libraries leave threads and exit handlers behind.
const NetworkPlugin& load(const std::filesystem::path& directory, std::string_view name) {
  const std::filesystem::path path = directory / fmt::format("liblamellar-{}.so", name);
  void* const module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* const symbol = module != nullptr ? dlsym(module, "lamellar_network_plugin") : nullptr;
  if (symbol == nullptr) {
    throw ConfigError(
        fmt::format("cannot load the {} back end: {}; install its plug-in and library on "
                    "every host, or choose another with LAMELLAR_BACKEND",
                    name, dlerror()));
  }
  const auto& plugin = *static_cast<const NetworkPlugin*>(symbol);
  if (plugin.version != std::string_view(LAMELLAR_VERSION)) {
    throw ConfigError(
        fmt::format("{} is from lamellar {}, but the library is {}; install both from one build",
                    path.string(), plugin.version, LAMELLAR_VERSION));
  }
  return plugin;
}

// Found as the library loads, since the path may be relative to a directory that the program
// leaves.
const std::filesystem::path library_directory = [] {
  Dl_info module{};
  dladdr(&defaults, &module);
  std::error_code ignored;
  return std::filesystem::weakly_canonical(module.dli_fname, ignored).parent_path();
}();

}  // namespace

std::filesystem::path plugin_directory() { return library_directory; }

std::unique_ptr<NetworkLamella> open_network(const std::filesystem::path& directory,
                                             std::string_view name, const NetworkOptions& options) {
  const ScopedDefaults environment(name);
  return load(directory, name).open(options);
}

std::vector<std::string> find_devices(const std::filesystem::path& directory,
                                      std::string_view name) {
  const ScopedDefaults environment(name);
  return load(directory, name).devices();
}

}  // namespace lamellar::detail
