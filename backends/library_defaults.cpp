#include "backends/library_defaults.hpp"

#include <dlfcn.h>
#include <net/if.h>

#include <cstdlib>
#include <sstream>

namespace lamellar::detail {
namespace {

bool is_set(const char* name) { return std::getenv(name) != nullptr; }

std::string value_or(const char* name, const std::string& otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

/// Empty to leave UCX the choice, as where the user's transports may not be the card's.
std::string ucx_devices(const NetworkSite& site) {
  if (site.ucx_device.empty()) return {};
  const std::string transports = value_or("UCX_TLS", "all");
  if (transports == "all") return site.ucx_device + ',' + site.interface;
  const auto names = [&](const char* part) { return transports.find(part) != std::string::npos; };
  return (names("rc") || names("dc") || names("ib")) && !names("^") && !names("tcp")
             ? site.ucx_device
             : "";
}

bool ucx_uses_tcp(const std::string& own_devices) {
  const std::string transports = value_or("UCX_TLS", "all");
  const bool listed = transports == "all" || transports.find("tcp") != std::string::npos;
  if (listed == transports.starts_with('^')) return false;
  std::istringstream devices(
      value_or("UCX_NET_DEVICES", own_devices.empty() ? "all" : own_devices));
  for (std::string device; std::getline(devices, device, ',');) {
    if (device == "all" || device.starts_with('^') ||
        (device.find(':') == std::string::npos && if_nametoindex(device.c_str()) != 0))
      return true;
  }
  return false;
}

Variables ucx_defaults(const NetworkSite& site) {
  // Signals stay the program's, and so does its standard output.
  Variables variables{
      {"UCX_HANDLE_ERRORS", "none"}, {"UCX_DEBUG_SIGNO", "0"}, {"UCX_LOG_FILE", "stderr"}};
  // UCX patches mmap so that its cache of registrations hears of memory that is freed. Only a card
  // needs that cache, and the patch crashes ThreadSanitizer.
  if (!site.has_cards || dlsym(RTLD_DEFAULT, "__tsan_init") != nullptr)
    variables.emplace("UCX_MEM_EVENTS", "n");
  const std::string devices = ucx_devices(site);
  if (!devices.empty()) variables.emplace("UCX_NET_DEVICES", devices);
  // These triple the bandwidth, and must match. UCX warns of a setting that it has not used.
  if (ucx_uses_tcp(devices) && !is_set("UCX_TCP_TX_SEG_SIZE") && !is_set("UCX_TCP_RX_SEG_SIZE"))
    variables.insert({{"UCX_TCP_TX_SEG_SIZE", "256k"}, {"UCX_TCP_RX_SEG_SIZE", "256k"}});
  return variables;
}

Variables libfabric_defaults(const NetworkSite& site) {
  Variables variables{{"IPATH_NO_BACKTRACE", "1"}, {"HFI_NO_BACKTRACE", "1"}};
  // That provider's thread would otherwise spin for 10 ms on the core of a worker.
  variables.emplace("FI_SOCKETS_PE_WAITTIME", "0");
  // RxM sizes its completion queue by this, and assumes 1,024 peers.
  variables.emplace("FI_UNIVERSE_SIZE", std::to_string(site.num_pes));
  // It would otherwise take 70 MB for receives that commands never need.
  variables.emplace("FI_OFI_RXM_RX_SIZE", "128");
  // Over verbs each connection has receives of its own, in 2 MiB, unless all share a longer queue.
  constexpr std::size_t most_unshared = 16;
  const bool shares = site.has_cards && site.num_pes > most_unshared;
  if (shares) variables.emplace("FI_OFI_RXM_USE_SRX", "1");
  variables.emplace("FI_OFI_RXM_MSG_RX_SIZE", shares ? "2048" : "128");
  // A card's completion queue holds 4 million at most, and must have room for all peers' sends.
  if (shares && site.num_pes > 8192) variables.emplace("FI_OFI_RXM_MSG_TX_SIZE", "32");
  return variables;
}

}  // namespace

Variables library_defaults(std::string_view network, const NetworkSite& site) {
  Variables variables = network == "ucx" ? ucx_defaults(site) : libfabric_defaults(site);
  std::erase_if(variables, [](const auto& variable) { return is_set(variable.first.c_str()); });
  return variables;
}

}  // namespace lamellar::detail
