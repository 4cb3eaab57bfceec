#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <lamellar/detail/support/deadline.hpp>
#include <lamellar/detail/support/export.hpp>

namespace lamellar {

namespace detail::kvs {
class Client;
class Server;
}  // namespace detail::kvs

/// A key-value store that one process serves and others attach to, over TCP. It needs no World,
/// and a World can start from it.
///
/// Keys of up to 1 KiB and values of up to 64 MiB hold any bytes. Copies share one store, which
/// ends with the last copy in the process that created it. Calls are thread-safe and block their
/// thread. They throw Error for what is over a limit, and when the store cannot be reached.
class LAMELLAR_EXPORT Kvs {
 public:
  /// Starts a store in this process, on a free port of the interface that `LAMELLAR_INTERFACE`
  /// names, or else of the one that the host's name has.
  [[nodiscard]] static Kvs create();

  /// The same at "host:port", where port 0 takes any that is free.
  [[nodiscard]] static Kvs create(std::string_view host_and_port);

  /// Joins the store whose `address()` that is.
  [[nodiscard]] static Kvs attach(std::string_view address);

  /// "host:port/token". The token is random, and whoever has it can read and write the store.
  [[nodiscard]] std::string address() const;

  /// Replaces any earlier value. Every client can see it when this returns.
  void set(std::string_view key, std::string_view bytes) const;

  /// Waits for the key to be set. Throws Error, naming it, if the timeout passes first.
  template <class Rep, class Period>
  std::string get(std::string_view key, std::chrono::duration<Rep, Period> timeout) const {
    return get_by(key, detail::deadline_after(timeout));
  }

  [[nodiscard]] std::optional<std::string> try_get(std::string_view key) const;

 private:
  friend class World;

  Kvs() = default;
  [[nodiscard]] detail::kvs::Client& client() const;
  [[nodiscard]] std::string get_by(std::string_view key, detail::Deadline deadline) const;

  std::shared_ptr<detail::kvs::Server> server_;
  std::shared_ptr<detail::kvs::Client> client_;
};

}  // namespace lamellar
