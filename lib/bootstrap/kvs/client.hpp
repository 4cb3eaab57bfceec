#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <lamellar/detail/support/locks.hpp>
#include <lamellar/error.hpp>

#include "lib/bootstrap/kvs/address.hpp"
#include "lib/bootstrap/kvs/protocol.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail::kvs {

/// Nothing at the address behaves as a store, or it has gone.
class Unreachable : public Error {
 public:
  using Error::Error;
};

/// Talks to a store. Each call blocks its thread, and throws Unreachable, or Error if the store
/// refuses. Thread-safe: a call that waits has a connection to itself.
class Client {
 public:
  /// Whether the store may not have started yet, so that a failed connection is worth repeating.
  enum class Arrival : std::uint8_t { known, awaited };

  /// Connects by the deadline.
  Client(Address address, Deadline deadline, Arrival arrival);
  ~Client();

  void set(std::string_view key, std::string_view value);

  /// Nothing if the key is not there by the deadline.
  std::optional<std::string> get(std::string_view key, Deadline deadline);
  std::optional<std::string> take(std::string_view key, Deadline deadline);

  /// A socket to the server's owner.
  UniqueFd link(std::string_view name);

  [[nodiscard]] const Address& address() const noexcept { return address_; }

 private:
  class Connection;

  [[nodiscard]] std::unique_ptr<Connection> connect(Deadline deadline, Arrival arrival) const;
  std::unique_ptr<Connection> borrow();
  std::optional<std::string> ask(Verb verb, std::string_view key, std::string_view value,
                                 Deadline wait_until);

  const Address address_;
  ThreadMutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_ LAMELLAR_GUARDED_BY(mutex_);
};

}  // namespace lamellar::detail::kvs
