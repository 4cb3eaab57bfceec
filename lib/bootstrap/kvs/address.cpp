#include "lib/bootstrap/kvs/address.hpp"

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/support/log.hpp"
#include "lib/support/setting_values.hpp"

namespace lamellar::detail::kvs {

std::optional<Address> Address::parse_place(std::string_view text) {
  const auto place = parse_host_and_port(trimmed(text, white_space));
  return place ? std::optional(Address{place->first, place->second, {}}) : std::nullopt;
}

Address Address::parse(std::string_view text) {
  // One that was passed through a file or a pipe often ends with a newline.
  text = trimmed(text, white_space);
  const std::size_t slash = text.find('/');
  std::optional<Address> address = parse_place(text.substr(0, slash));
  if (!address || slash == std::string_view::npos) {
    throw Error(
        fmt::format("{} is not a store's address; pass on all of what address() gave, which reads "
                    "host:port/token",
                    in_quotes(text.substr(0, slash))));
  }
  address->token = text.substr(slash + 1);
  return *address;
}

std::string Address::place() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

}  // namespace lamellar::detail::kvs
