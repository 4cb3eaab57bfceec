#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "lib/bootstrap/kvs/address.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail::kvs {

/// The store, served over TCP by a thread of its own until this is destroyed. A connection gets
/// nothing without the token, and one that misbehaves is closed without troubling the others.
class Server {
 public:
  /// Takes the connection of a `link` request, on the server's thread.
  using LinkHandler = std::function<void(const std::string& name, UniqueFd socket)>;

  /// Port 0 takes any that is free, within `port_range` if that is set. Throws Error if it cannot
  /// listen there.
  explicit Server(Address address, std::string_view port_range = {}, LinkHandler on_link = {});
  ~Server();

  /// With the port that it got.
  [[nodiscard]] const Address& address() const noexcept { return address_; }

 private:
  class Store;
  class Connection;

  Address address_;
  std::unique_ptr<Store> store_;
};

}  // namespace lamellar::detail::kvs
