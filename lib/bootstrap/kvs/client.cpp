#include "lib/bootstrap/kvs/client.hpp"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <thread>
#include <utility>

#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <fmt/format.h>

#include "lib/bootstrap/interfaces.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail::kvs {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using namespace std::chrono_literals;

/// How long a store that is there may take over an answer, beyond any wait for a key.
constexpr auto patience = 30s;

/// The other end was there, and closed. A store does that to a new connection when it has too many.
struct Dropped final : Unreachable {
  using Unreachable::Unreachable;
};

}  // namespace

class Client::Connection {
 public:
  Connection(const Address& address, Deadline deadline) : place_(address.place()) {
    std::vector<tcp::endpoint> candidates;
    for (const std::string& each : resolve(address.host))
      candidates.emplace_back(asio::ip::make_address(each), address.port);
    if (candidates.empty()) give_up("the name does not resolve");
    await(deadline, [&](auto done) { asio::async_connect(socket_, candidates, done); });
    fcntl(socket_.native_handle(), F_SETFD, FD_CLOEXEC);
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);  // NOLINT(bugprone-unused-return-value)
    // A port with no listener can be given to the caller's own end, which then talks to itself.
    if (socket_.local_endpoint(ignored) == socket_.remote_endpoint(ignored))
      give_up("nothing listens there");
    ask(request_head(Verb::hello, address.token.size(), 0, 0), address.token, {}, deadline);
  }

  std::optional<std::string> ask(std::string_view head, std::string_view key,
                                 std::string_view value, Deadline deadline) {
    const std::array<asio::const_buffer, 3> parts{asio::buffer(head), asio::buffer(key),
                                                  asio::buffer(value)};
    await(deadline, [&](auto done) { asio::async_write(socket_, parts, done); });
    const std::string answer = read(answer_head_size, deadline);
    const auto status = static_cast<Status>(answer.front());
    const std::size_t size = read_number(std::string_view(answer).substr(1));
    if ((status != Status::ok && status != Status::absent && status != Status::refused) ||
        size > most_value_bytes) {
      give_up("what answers is not a store");
    }
    std::string bytes = read(size, deadline);
    if (status == Status::refused)
      throw Error(fmt::format("the store at {} refused: {}", place_, in_quotes(bytes)));
    return status == Status::ok ? std::optional(std::move(bytes)) : std::nullopt;
  }

  UniqueFd release() { return UniqueFd(socket_.release()); }

 private:
  std::string read(std::size_t size, Deadline deadline) {
    std::string bytes(size, '\0');
    await(deadline, [&](auto done) { asio::async_read(socket_, asio::buffer(bytes), done); });
    return bytes;
  }

  /// Runs one asynchronous operation to its end.
  template <class Start>
  void await(Deadline deadline, Start start) {
    std::optional<error_code> outcome;
    start([&outcome](error_code error, const auto& /*result*/) { outcome = error; });
    io_.restart();
    io_.run_until(deadline);
    // The operation is left pending, and goes with this connection without being called.
    if (!outcome) give_up("it does not answer");
    if (*outcome == asio::error::eof || *outcome == asio::error::connection_reset ||
        *outcome == asio::error::broken_pipe) {
      give_up<Dropped>("it has closed");
    }
    if (*outcome) give_up(outcome->message());
  }

  template <class Exception = Unreachable>
  [[noreturn]] void give_up(std::string_view reason) const {
    throw Exception(fmt::format("cannot reach the store at {}: {}", place_, reason));
  }

  const std::string place_;
  asio::io_context io_{1};
  tcp::socket socket_{io_};
};

Client::Client(Address address, Deadline deadline, Arrival arrival) : address_(std::move(address)) {
  idle_.push_back(connect(deadline, arrival));
}

std::unique_ptr<Client::Connection> Client::connect(Deadline deadline, Arrival arrival) const {
  for (auto pause = 1ms;; pause = std::min<std::chrono::milliseconds>(2 * pause, 100ms)) {
    try {
      return std::make_unique<Connection>(address_, deadline);
    } catch (const Unreachable& error) {
      const bool may_pass =
          arrival == Arrival::awaited || dynamic_cast<const Dropped*>(&error) != nullptr;
      // The last try must have the time to give its own reason.
      if (!may_pass || Clock::now() + 2 * pause >= deadline) throw;
      std::this_thread::sleep_for(pause);
    }
  }
}

Client::~Client() = default;

std::unique_ptr<Client::Connection> Client::borrow() {
  ScopedLock lock(mutex_);
  if (idle_.empty()) {
    lock.unlock();
    return connect(deadline_after(patience), Arrival::known);
  }
  std::unique_ptr<Connection> connection = std::move(idle_.back());
  idle_.pop_back();
  return connection;
}

std::optional<std::string> Client::ask(Verb verb, std::string_view key, std::string_view value,
                                       Deadline wait_until) {
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::clamp<Clock::duration>(
      wait_until - Clock::now(), 0s,
      std::chrono::milliseconds(std::numeric_limits<std::uint32_t>::max())));
  const std::string head =
      request_head(verb, key.size(), value.size(), static_cast<std::uint32_t>(wait.count()));
  std::unique_ptr<Connection> connection = borrow();
  std::optional<std::string> answer =
      connection->ask(head, key, value, deadline_after(wait + patience));
  const ScopedLock lock(mutex_);
  idle_.push_back(std::move(connection));
  return answer;
}

void Client::set(std::string_view key, std::string_view value) {
  ask(Verb::set, key, value, Clock::now());
}

std::optional<std::string> Client::get(std::string_view key, Deadline deadline) {
  return ask(Verb::get, key, {}, deadline);
}

std::optional<std::string> Client::take(std::string_view key, Deadline deadline) {
  return ask(Verb::take, key, {}, deadline);
}

UniqueFd Client::link(std::string_view name) {
  const std::unique_ptr<Connection> connection = borrow();
  connection->ask(request_head(Verb::link, name.size(), 0, 0), name, {}, deadline_after(patience));
  return connection->release();
}

}  // namespace lamellar::detail::kvs
