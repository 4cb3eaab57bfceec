#include "lib/bootstrap/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <tuple>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <lamellar/error.hpp>

#include "lib/support/log.hpp"
#include "lib/support/posix.hpp"
#include "lib/support/setting_values.hpp"

namespace lamellar::detail {
namespace {

/// Every host has these, often with the same address, and no other host can reach them.
bool is_container_bridge(std::string_view name) {
  constexpr std::array prefixes{"docker", "br-",  "virbr", "podman", "cni",     "flannel", "cali",
                                "cilium", "kube", "lxcbr", "lxdbr",  "incusbr", "veth",    "weave"};
  return std::ranges::any_of(prefixes,
                             [=](std::string_view prefix) { return name.starts_with(prefix); });
}

bool is_link_local(std::string_view address) {
  return address.starts_with("169.254.") || address.starts_with("fe80:");
}

std::string numeric(const sockaddr& address) {
  std::array<char, NI_MAXHOST> text{};
  const socklen_t size = address.sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(&address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  checked(getifaddrs(&first), "list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<Interface> all;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr != nullptr ? each->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || (each->ifa_flags & IFF_UP) == 0) continue;
    all.push_back(
        {each->ifa_name, numeric(*each->ifa_addr), (each->ifa_flags & IFF_LOOPBACK) != 0});
  }
  return all;
}

}  // namespace

Interface choose_interface(std::span<const Interface> all, std::span<const std::string> known,
                           std::string_view wanted) {
  const auto rank = [&](const Interface& each) {
    return std::tuple(!wanted.empty() && lower_case(each.name) != lower_case(wanted),
                      is_link_local(each.address), each.loopback, is_container_bridge(each.name),
                      std::ranges::find(known, each.address) - known.begin(),
                      each.address.find(':') != std::string::npos);
  };
  const auto best = std::ranges::min_element(all, {}, rank);
  if (best == all.end()) throw ConfigError("this host has no network interface that is up");
  if (!std::get<0>(rank(*best))) return *best;
  std::set<std::string> names;
  for (const Interface& each : all) names.insert(each.name);
  throw ConfigError(
      fmt::format("LAMELLAR_INTERFACE={} is not valid; those that are up with an address: {}",
                  in_quotes(wanted), fmt::join(names, ", ")));
}

Interface own_interface(std::string_view wanted, const std::string& alias) {
  std::vector<std::string> known;
  for (const std::string& name : {alias, host_name()}) {
    if (wanted.empty() && !name.empty())
      std::ranges::move(resolve(name), std::back_inserter(known));
  }
  return choose_interface(list_interfaces(), known, wanted);
}

std::vector<std::string> resolve(const std::string& name) {
  addrinfo streams{};
  streams.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &streams, &first) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::vector<std::string> addresses;
  // IPv4 first, so that a server and its clients agree on a name that has both.
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
      if (each->ai_family == family) addresses.push_back(numeric(*each->ai_addr));
    }
  }
  return addresses;
}

std::string host_name() {
  utsname system{};
  checked(uname(&system), "read the host's name");
  return system.nodename;
}

}  // namespace lamellar::detail
