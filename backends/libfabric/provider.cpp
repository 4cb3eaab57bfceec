#include "backends/libfabric/provider.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <tuple>

#include <fmt/format.h>

namespace lamellar::detail::fabric {
namespace {

/// The newest that both the headers and the library have. Providers keep old defaults for an old
/// one: before 1.18, EFA emulates RDMA on some cards.
std::uint32_t api_version() {
  return std::min<std::uint32_t>(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), fi_version());
}

/// All that can do the job, best first by libfabric's own order. The modes are those that the
/// lamella honours; a provider clears the ones that it does not need.
Info find_candidates(const NetworkOptions& options) {
  const Info hints(fi_allocinfo());
  hints->caps = FI_MSG | FI_RMA;
  // A job on one host asks for neither, as shm did not always admit to being local.
  if (options.spans_hosts)
    hints->caps |= FI_REMOTE_COMM | (options.within_host ? FI_LOCAL_COMM : 0);
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  // No least message size is asked for, as EFA would make it the largest too.
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  hints->domain_attr->threading = FI_THREAD_SAFE;  // as any thread may register memory
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  if (!options.provider.empty()) hints->fabric_attr->prov_name = strdup(options.provider.c_str());
  fi_info* found = nullptr;
  const int result = fi_getinfo(api_version(), nullptr, nullptr, 0, hints.get(), &found);
  if (result != -FI_ENODATA) check(result, "list its providers");
  return Info(found);
}

bool same_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

[[noreturn]] void throw_nothing_fits(const NetworkOptions& options) {
  std::string wanted;
  if (!options.provider.empty())
    wanted += fmt::format(" LAMELLAR_ROFI_PROVIDER={}", options.provider);
  if (!options.domain.empty()) wanted += fmt::format(" LAMELLAR_ROFI_DOMAIN={}", options.domain);
  std::string found;
  for (const std::string& each : list_providers()) found += (found.empty() ? "" : ", ") + each;
  throw ConfigError(
      fmt::format("libfabric has no provider{}{} with reliable messages and RMA{}; it has: {}",
                  wanted.empty() ? "" : " for", wanted, options.spans_hosts ? " between hosts" : "",
                  found.empty() ? "none (see FI_PROVIDER)" : found));
}

}  // namespace

void check(ssize_t result, std::string_view action) {
  if (result < 0) {
    throw Error(
        fmt::format("libfabric cannot {}: {}", action, fi_strerror(static_cast<int>(-result))));
  }
}

// Hardware comes first, and then the software providers that can sleep. psm3 also runs on plain
// Ethernet, where it has no more to offer than tcp.
Traits traits_of(std::string_view provider) {
  constexpr Traits unknown{4, false, false};
  constexpr auto known = std::to_array<std::pair<std::string_view, Traits>>({
      {"cxi", {0, true, true}},
      {"efa", {1, false, true}},
      {"verbs;ofi_rxd", {5, false, true}},  // emulates RMA over datagrams
      {"verbs", {2, true, false}},
      {"psm2", {3, false, true}},
      {"opx", {3, false, false}},
      {"tcp", {6, true, true}},
      {"net", {7, true, true}},
      {"psm3", {8, false, true}},
      // It reads no part of a header until all has come. If TCP's window closes in the middle of
      // one, Linux keeps it closed until that part has been read.
      {"sockets", {9, true, true, 16 << 10, 8 << 10}},
      {"udp", {10, false, true}},
      {"shm", {11, false, true}},
  });
  for (const auto& [name, traits] : known) {
    if (provider == name || provider.substr(0, provider.find(';')) == name) return traits;
  }
  return unknown;
}

std::string describe(const fi_info& info) {
  return fmt::format("{} on {}", info.fabric_attr->prov_name, info.domain_attr->name);
}

Info choose_provider(const NetworkOptions& options) {
  const auto rank = [&](const fi_info& info) {
    // A provider that runs on sockets has a domain for each interface, container bridges included.
    // Others have one for each card, whose name may have an ending such as "-rdm".
    const std::string_view domain = info.domain_attr->name;
    return std::tuple(traits_of(info.fabric_attr->prov_name).rank,
                      domain.substr(0, domain.rfind('-')) != options.card && domain != options.card,
                      domain != options.interface, info.addr_format == FI_SOCKADDR_IN6);
  };
  const Info candidates = find_candidates(options);
  const fi_info* best = nullptr;
  for (const fi_info* info = candidates.get(); info != nullptr; info = info->next) {
    const bool is_named =
        options.domain.empty() || same_ignoring_case(options.domain, info->domain_attr->name);
    if (!is_named || info->ep_attr->max_msg_size < sizeof(Envelope)) continue;
    if (best == nullptr || rank(*info) < rank(*best)) best = info;
  }
  if (best == nullptr) throw_nothing_fits(options);
  return Info(fi_dupinfo(best));
}

std::vector<std::string> list_providers() {
  std::vector<std::string> found;
  const Info candidates = find_candidates({});
  for (const fi_info* info = candidates.get(); info != nullptr; info = info->next) {
    if (std::ranges::count(found, describe(*info)) == 0) found.push_back(describe(*info));
  }
  return found;
}

}  // namespace lamellar::detail::fabric
