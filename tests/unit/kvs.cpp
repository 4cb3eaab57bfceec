#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <future>
#include <random>

#include <doctest/doctest.h>

#include <lamellar/error.hpp>
#include <lamellar/kvs.hpp>

#include "lib/bootstrap/kvs/client.hpp"

using namespace lamellar;
using namespace lamellar::detail;
using namespace lamellar::detail::kvs;
using namespace std::chrono_literals;
using doctest::Contains;

namespace {

Kvs new_store() { return Kvs::create("127.0.0.1:0"); }

/// A connection that follows no protocol.
class RawClient {
 public:
  explicit RawClient(const Kvs& store) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in place{
        AF_INET, htons(Address::parse(store.address()).port), {htonl(INADDR_LOOPBACK)}, {}};
    REQUIRE(connect(socket_.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) == 0);
  }

  void say(std::string_view bytes) const {
    send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  /// Blocks until the store closes the connection.
  [[nodiscard]] std::string hear_out() const {
    std::string heard;
    std::array<char, 256> block{};
    for (ssize_t size = 0; (size = read(socket_.get(), block.data(), block.size())) > 0;)
      heard.append(block.data(), size);
    return heard;
  }

 private:
  UniqueFd socket_;
};

std::string hello(const Kvs& store) {
  const std::string token = Address::parse(store.address()).token;
  return request_head(Verb::hello, token.size(), 0, 0) + token;
}

}  // namespace

TEST_CASE("what one client sets another gets, whatever its bytes") {
  const Kvs store = new_store();
  const Kvs client = Kvs::attach(" " + store.address() + "\r\n");
  const std::string key("k\0;\n\xff", 5);
  CHECK_FALSE(client.try_get(key).has_value());
  for (const std::string& value : {key, std::string(), std::string(most_value_bytes, 'v')}) {
    store.set(key, value);
    CHECK((client.try_get(key) == value));
  }
  client.set("", "empty");
  client.set(std::string(most_key_bytes, 'k'), "long");
  CHECK(store.get("", 0s) + store.get(std::string(most_key_bytes, 'k'), 0s) == "emptylong");
}

TEST_CASE("a get waits for its key without holding up other calls, or names it after the timeout") {
  const Kvs store = new_store();
  std::vector<std::future<std::string>> waiters(8);
  for (auto& waiter : waiters)
    waiter = std::async(std::launch::async, [&] { return store.get("late", 100h); });
  CHECK_THROWS_WITH_AS(store.get("late", 20ms), Contains("\"late\" was not set"), Error);
  store.set("late", "here");
  for (auto& waiter : waiters) CHECK(waiter.get() == "here");
}

TEST_CASE("what is over a limit is refused at once, by the client and by the store") {
  const Kvs store = new_store();
  CHECK_THROWS_WITH_AS(store.set(std::string(most_key_bytes + 1, 'k'), ""),
                       Contains("limit of 1 KiB"), Error);
  CHECK_THROWS_WITH_AS(store.get(std::string(most_key_bytes + 1, 'k'), 100h),
                       Contains("limit of 1 KiB"), Error);
  CHECK_THROWS_WITH_AS(store.set("k", std::string(most_value_bytes + 1, 'v')),
                       Contains("limit of 64 MiB"), Error);
  const RawClient liar(store);
  liar.say(hello(store) + std::string("S\1\0\0\0\xff\xff\xff\xff\0\0\0\0", request_head_size));
  CHECK(liar.hear_out().ends_with("limit of 64 MiB"));
  CHECK_FALSE(store.try_get("k").has_value());
}

TEST_CASE("a client without the token gets nothing") {
  const Kvs store = new_store();
  store.set("secret", "treasure");
  const std::string address = store.address();
  CHECK(address != new_store().address());
  for (const std::string& wrong : {address + "0", address.substr(0, address.size() - 1),
                                   address.substr(0, address.find('/') + 1)}) {
    CHECK_THROWS_WITH_AS(static_cast<void>(Kvs::attach(wrong)), Contains("the token is wrong"),
                         Error);
  }
  CHECK_THROWS_WITH_AS(static_cast<void>(Kvs::attach(address.substr(0, address.find('/')))),
                       Contains("host:port/token"), Error);
  for (const std::string& greeting : {std::string(), request_head(Verb::hello, 0, 0, 0)}) {
    const RawClient stranger(store);
    stranger.say(greeting + request_head(Verb::get, 6, 0, 0) + "secret");
    CHECK(stranger.hear_out().find("treasure") == std::string::npos);
  }
}

TEST_CASE("the store survives garbage, half-sent requests, deserters and idle connections") {
  const Kvs store = new_store();
  std::mt19937 random(1);
  std::vector<RawClient> lingering;
  for (int i = 0; i < 400; ++i) {
    std::string garbage(random() % 200, '\0');
    for (char& byte : garbage) byte = static_cast<char>(random());
    RawClient(store).say(i % 2 == 0 ? garbage : hello(store) + garbage);
    RawClient(store).say(hello(store) + request_head(Verb::take, 1, 0, 100'000) + "t");
    lingering.emplace_back(store).say(
        i % 10 == 0 ? hello(store) + request_head(Verb::set, 1, most_value_bytes, 0) + "kv" : "");
  }
  const Kvs client = Kvs::attach(store.address());
  CHECK_FALSE(client.try_get("k").has_value());
  client.set("k", "whole");
  CHECK(store.get("k", 0s) == "whole");
  CHECK(lingering[1].hear_out().empty());  // the oldest of the idle has been dropped
}

TEST_CASE("a store that cannot be served or reached is named") {
  std::optional<Kvs> store = new_store();
  const std::string place = Address::parse(store->address()).place();
  CHECK_THROWS_WITH_AS(static_cast<void>(Kvs::create(place)),
                       Contains((place + ": Address already in use").c_str()), Error);
  CHECK_THROWS_WITH_AS(static_cast<void>(Kvs::create("no port")), Contains("write host:port"),
                       Error);

  const Kvs client = Kvs::attach(store->address());
  auto waiter = std::async(std::launch::async, [&] { return client.get("never", 100h); });
  store.reset();
  CHECK_THROWS_WITH_AS(waiter.get(), Contains(place.c_str()), Error);
  CHECK_THROWS_WITH_AS(static_cast<void>(Kvs::attach(client.address())), Contains("cannot reach"),
                       Error);
}
