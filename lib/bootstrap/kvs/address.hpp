#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lamellar::detail::kvs {

/// Where a store is, and the secret that it asks for.
struct Address {
  std::string host;
  std::uint16_t port = 0;
  std::string token;

  /// "host:port", or "[host]:port" for an IPv6 address. The token is left empty.
  static std::optional<Address> parse_place(std::string_view text);

  /// "host:port/token". Throws Error.
  static Address parse(std::string_view text);

  /// Without the token, so it can be shown.
  [[nodiscard]] std::string place() const;
  [[nodiscard]] std::string whole() const { return place() + '/' + token; }
};

}  // namespace lamellar::detail::kvs
