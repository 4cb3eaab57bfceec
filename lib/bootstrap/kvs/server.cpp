#include "lib/bootstrap/kvs/server.hpp"

#include <fcntl.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <map>
#include <thread>
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/bootstrap/interfaces.hpp"
#include "lib/bootstrap/kvs/protocol.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/setting_values.hpp"

namespace lamellar::detail::kvs {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using namespace std::chrono_literals;

using Value = std::shared_ptr<const std::string>;

/// Connections without the token must not use up the program's descriptors. Those of a job that
/// starts all at once greet as they connect, and one that is dropped tries again.
constexpr std::size_t most_strangers = 256;

/// Takes as long wherever the first difference is.
bool is_token(std::string_view given, std::string_view token) {
  unsigned difference = given.size() == token.size() ? 0 : 1;
  for (std::size_t i = 0; i < given.size() && i < token.size(); ++i)
    difference |= static_cast<unsigned char>(given[i] ^ token[i]);
  return difference == 0;
}

tcp::endpoint listening_place(const Address& address) {
  const std::vector<std::string> found = resolve(address.host);
  if (found.empty()) {
    throw Error(
        fmt::format("cannot serve the store at {}: the name does not resolve", address.place()));
  }
  const asio::ip::address own = asio::ip::make_address(found.front());
  // Debian gives a host's own name a loopback address, which is not the one that others have for
  // it.
  const bool is_alias =
      own.is_loopback() && address.host != found.front() && address.host != "localhost";
  return is_alias ? tcp::endpoint(tcp::v4(), address.port) : tcp::endpoint(own, address.port);
}

tcp::acceptor listen_within(asio::io_context& io, const Address& address,
                            std::string_view port_range) {
  tcp::endpoint place = listening_place(address);
  const auto ports = parse_port_range(port_range);
  if (address.port != 0 || !ports) return {io, place};
  for (unsigned port = ports->first; port <= ports->second; ++port) {
    place.port(static_cast<std::uint16_t>(port));
    try {
      return {io, place};
    } catch (const boost::system::system_error& error) {
      if (error.code() != asio::error::address_in_use && error.code() != asio::error::access_denied)
        throw;
    }
  }
  throw Error(fmt::format("no port of LAMELLAR_PORT_RANGE={} is free for this user on {}; widen it",
                          port_range, address.host));
}

}  // namespace

/// All of this belongs to the server's thread, once that has started.
class Server::Store {
 public:
  Store(const Address& address, std::string_view port_range, LinkHandler on_link)
      : token(address.token), on_link(std::move(on_link)) {
    acceptor_ = listen_within(io_, address, port_range);
    fcntl(acceptor_.native_handle(), F_SETFD, FD_CLOEXEC);
    port = acceptor_.local_endpoint().port();
    accept();
    // The owner may go on to wait for signals on a descriptor, which this thread must not take.
    sigset_t all;
    sigset_t own;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &own);
    const auto restore = [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
    const std::unique_ptr<sigset_t, decltype(restore)> at_end(&own);
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), "lam-store");
      or_fail([this] { io_.run(); });
    });
  }
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store() {
    io_.stop();
    thread_.join();
  }

  const std::string token;
  const LinkHandler on_link;
  std::uint16_t port = 0;
  std::map<std::string, Value> values;
  std::multimap<std::string, Connection*> waiting;
  std::map<std::uint64_t, Connection*> strangers;  // oldest first

 private:
  void accept();

  // After the tables, since destroying it destroys the connections, which leave them.
  asio::io_context io_{1};
  tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
  std::uint64_t accepted_ = 0;
  bool warned_ = false;
  std::thread thread_;
};

/// Lives while it has an operation pending.
class Server::Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Store& store, tcp::socket socket, std::uint64_t number)
      : store_(store), socket_(std::move(socket)), timer_(socket_.get_executor()), number_(number) {
    fcntl(socket_.native_handle(), F_SETFD, FD_CLOEXEC);
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);  // NOLINT(bugprone-unused-return-value)
    store_.strangers[number] = this;
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { close(); }

  void read() {
    constexpr std::size_t block_size = std::size_t{256} << 10;
    block_.resize(std::min(parser_.wanted(), block_size));
    socket_.async_read_some(asio::buffer(block_),
                            [self = shared_from_this()](error_code error, std::size_t size) {
                              if (!error) self->on_bytes(size);
                            });
  }

  void close() noexcept {
    store_.strangers.erase(number_);
    stop_waiting();
    error_code ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value)
  }

 private:
  void on_bytes(std::size_t size) {
    try {
      std::optional<Request> request = parser_.feed(std::string_view(block_).substr(0, size));
      request ? serve(std::move(*request)) : read();
    } catch (const std::exception& error) {
      answer(Status::refused, std::make_shared<std::string>(error.what()));
    }
  }

  void serve(Request request) {
    verb_ = request.verb;
    key_ = std::move(request.key);
    if (verb_ == Verb::hello) {
      if (!is_token(key_, store_.token)) throw Error("the token is wrong");
      store_.strangers.erase(number_);
    }
    if (verb_ == Verb::link && !store_.on_link) throw Error("this store takes no links");
    if (verb_ == Verb::get || verb_ == Verb::take) {
      if (!try_answer()) wait_for_key(request.wait_ms);
      return;
    }
    if (verb_ == Verb::set)
      store_.values[key_] = std::make_shared<std::string>(std::move(request.value));
    // Before any waiter is woken, as that may be the owner waiting to end the server.
    answer(Status::ok);
    for (auto waiter = store_.waiting.find(key_);
         verb_ == Verb::set && waiter != store_.waiting.end() && waiter->second->try_answer();) {
      waiter = store_.waiting.find(key_);
    }
  }

  bool try_answer() {
    const auto found = store_.values.find(key_);
    if (found == store_.values.end()) return false;
    answer(Status::ok, found->second);
    if (verb_ == Verb::take) store_.values.erase(found);
    return true;
  }

  void wait_for_key(std::uint32_t milliseconds) {
    place_in_queue_ = store_.waiting.emplace(key_, this);
    // A handler may have been queued before its wait was cancelled, so each checks whose it is.
    const auto is_current = [self = shared_from_this(), wait = waits_] {
      return self->waits_ == wait;
    };
    timer_.expires_after(std::chrono::milliseconds(milliseconds));
    timer_.async_wait([this, is_current](error_code /*cancelled*/) {
      if (is_current()) answer(Status::absent);
    });
    // A client that waits sends nothing, so this ends only if it has gone.
    socket_.async_receive(asio::buffer(&stray_byte_, 1), tcp::socket::message_peek,
                          [this, is_current](error_code /*error*/, std::size_t /*size*/) {
                            if (is_current()) close();
                          });
  }

  void stop_waiting() noexcept {
    if (!place_in_queue_) return;
    store_.waiting.erase(*place_in_queue_);
    place_in_queue_.reset();
    ++waits_;
    timer_.cancel();
    error_code ignored;
    socket_.cancel(ignored);  // NOLINT(bugprone-unused-return-value)
  }

  void answer(Status status, const Value& bytes = std::make_shared<std::string>()) {
    stop_waiting();
    block_ = answer_head(status, bytes->size());
    const std::array<asio::const_buffer, 2> parts{asio::buffer(block_), asio::buffer(*bytes)};
    asio::async_write(
        socket_, parts,
        [self = shared_from_this(), status, bytes](error_code error, std::size_t /*size*/) {
          if (error || status == Status::refused) return;
          if (self->verb_ != Verb::link) return self->read();
          self->store_.on_link(self->key_, UniqueFd(self->socket_.release()));
        });
  }

  Store& store_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  const std::uint64_t number_;
  RequestParser parser_;
  std::string block_;  // being read, or the head of the answer being written
  Verb verb_ = Verb::hello;
  std::string key_;
  std::optional<std::multimap<std::string, Connection*>::iterator> place_in_queue_;
  std::uint64_t waits_ = 0;  // that have ended
  char stray_byte_ = 0;
};

void Server::Store::accept() {
  acceptor_.async_accept([this](error_code error, tcp::socket socket) {
    // Each PE of a starting job holds a connection, and a thousand is a common soft limit.
    if (error == asio::error::no_descriptors && raise_descriptor_limit()) return accept();
    if (!strangers.empty() && (error || strangers.size() >= most_strangers)) {
      strangers.begin()->second->close();
    } else if (error) {
      // The caller stays queued until a descriptor is free.
      if (!std::exchange(warned_, true)) {
        log(LogLevel::warn,
            "the store cannot accept a client: " + error.message() + "; see `ulimit -Hn`");
      }
      pause_.expires_after(10ms);
      pause_.async_wait([this](error_code /*cancelled*/) { accept(); });
      return;
    }
    if (!error) std::make_shared<Connection>(*this, std::move(socket), accepted_++)->read();
    accept();
  });
}

Server::Server(Address address, std::string_view port_range, LinkHandler on_link)
    : address_(std::move(address)) {
  try {
    store_ = std::make_unique<Store>(address_, port_range, std::move(on_link));
  } catch (const boost::system::system_error& error) {
    throw Error(
        fmt::format("cannot serve the store at {}: {}", address_.place(), error.code().message()));
  }
  address_.port = store_->port;
}

Server::~Server() = default;

}  // namespace lamellar::detail::kvs
