#include <fmt/format.h>

#include <lamellar/config.hpp>
#include <lamellar/kvs.hpp>

#include "lib/bootstrap/interfaces.hpp"
#include "lib/bootstrap/kvs/client.hpp"
#include "lib/bootstrap/kvs/server.hpp"
#include "lib/support/log.hpp"

namespace lamellar {

using detail::kvs::Address;
using detail::kvs::Client;
using detail::kvs::Server;

namespace {

std::shared_ptr<Client> connect(Address address) {
  const std::chrono::duration<double> timeout(Config::from_env().startup_timeout);
  return std::make_shared<Client>(std::move(address), detail::deadline_after(timeout),
                                  Client::Arrival::known);
}

std::string own_address() { return detail::own_interface(Config::from_env().interface).address; }

}  // namespace

Kvs Kvs::create() { return create(Address{own_address(), 0, {}}.place()); }

Kvs Kvs::create(std::string_view host_and_port) {
  std::optional<Address> address = Address::parse_place(host_and_port);
  if (!address) {
    throw Error(fmt::format("cannot serve the store at {}: write host:port, with port 0 for any",
                            detail::in_quotes(host_and_port)));
  }
  detail::fill_standard_descriptors();
  address->token = detail::random_token();
  Kvs kvs;
  kvs.server_ = std::make_shared<Server>(*address, Config::from_env().port_range);
  address->port = kvs.server_->address().port;
  if (address->host == "0.0.0.0" || address->host == "::") address->host = own_address();
  kvs.client_ = connect(*address);
  return kvs;
}

Kvs Kvs::attach(std::string_view address) {
  detail::fill_standard_descriptors();
  Kvs kvs;
  kvs.client_ = connect(Address::parse(address));
  return kvs;
}

Client& Kvs::client() const {
  if (!client_) throw Error("this Kvs is empty: it was moved from");
  return *client_;
}

std::string Kvs::address() const { return client().address().whole(); }

void Kvs::set(std::string_view key, std::string_view bytes) const { client().set(key, bytes); }

std::optional<std::string> Kvs::try_get(std::string_view key) const {
  return client().get(key, detail::Clock::now());
}

std::string Kvs::get_by(std::string_view key, detail::Deadline deadline) const {
  std::optional<std::string> value = client().get(key, deadline);
  if (!value) {
    throw Error(fmt::format("the key {} was not set in time in the store at {}",
                            detail::in_quotes(key), client_->address().place()));
  }
  return std::move(*value);
}

}  // namespace lamellar
