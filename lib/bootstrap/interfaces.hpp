#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// Chooses the network interface for the runtime's own sockets between hosts.
namespace lamellar::detail {

/// One address of an interface that is up.
struct Interface {
  std::string name;
  std::string address;  ///< Numeric.
  bool loopback = false;
};

/// `wanted` if it is not empty. Otherwise the first that has one of the `known` addresses, or else
/// the first of all; but container bridges, link-local addresses and loopback only if there is
/// nothing else. IPv4 comes before IPv6. Throws ConfigError if there is none.
Interface choose_interface(std::span<const Interface> all, std::span<const std::string> known,
                           std::string_view wanted);

/// The same among this host's interfaces, knowing the addresses of `alias` and of the host's name.
Interface own_interface(std::string_view wanted, const std::string& alias = {});

/// A name's numeric addresses; none if it does not resolve.
std::vector<std::string> resolve(const std::string& name);

std::string host_name();

}  // namespace lamellar::detail
