#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include <lamellar/detail/support/locks.hpp>

#include "lib/bootstrap/kvs/server.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail::kvs {

/// A port for the sockets that `Client::link` makes. A store of its own does the work of keeping
/// strangers out.
class LinkListener {
 public:
  LinkListener(const std::string& own_address, std::string_view port_range)
      : server_({own_address, 0, random_token()}, port_range,
                [this](const std::string& name, UniqueFd socket) {
                  const ScopedLock lock(mutex_);
                  arrived_[name] = std::move(socket);
                  bell_.ring();
                }) {}

  [[nodiscard]] const Address& address() const noexcept { return server_.address(); }

  /// For poll: there is something to take.
  [[nodiscard]] pollfd readable() const noexcept { return {bell_.fd(), POLLIN, 0}; }

  /// The sockets that have come since the last call, by their names.
  std::map<std::string, UniqueFd> take() {
    const ScopedLock lock(mutex_);
    bell_.silence();
    return std::exchange(arrived_, {});
  }

 private:
  ThreadMutex mutex_;
  Doorbell bell_;
  std::map<std::string, UniqueFd> arrived_ LAMELLAR_GUARDED_BY(mutex_);
  Server server_;
};

}  // namespace lamellar::detail::kvs
