#include <random>

#include <doctest/doctest.h>

#include <lamellar/error.hpp>

#include "lib/bootstrap/kvs/protocol.hpp"
#include "tests/fuzz/targets.hpp"

using namespace lamellar::detail::kvs;
using doctest::Contains;

namespace {

void feed_after_hello(std::string_view head) {
  RequestParser parser;
  REQUIRE(parser.feed(request_head(Verb::hello, 0, 0, 0)).has_value());
  parser.feed(head);
}

}  // namespace

TEST_CASE("the parser refuses a request over a limit from its head alone") {
  std::string head = request_head(Verb::set, most_key_bytes, most_value_bytes, 0);
  CHECK_NOTHROW(feed_after_hello(head));
  head[1] = 1;
  CHECK_THROWS_WITH_AS(feed_after_hello(head), Contains("key of 1025 bytes"), lamellar::Error);
  head[1] = 0;
  head[5] = 1;
  CHECK_THROWS_WITH_AS(feed_after_hello(head), Contains("value of 67108865 bytes"),
                       lamellar::Error);
  CHECK_THROWS_AS(RequestParser().feed(request_head(Verb::set, 1, 1, 0)), lamellar::Error);
  CHECK_THROWS_AS(RequestParser().feed(request_head(Verb::hello, 1, 1, 0)), lamellar::Error);
}

TEST_CASE("mutated conversations are read exactly or refused, however they are cut up") {
  const std::string conversation =
      request_head(Verb::hello, 5, 0, 0) + "token" + request_head(Verb::set, 1, 5, 0) + "kvalue" +
      request_head(Verb::get, 0, 0, 99) + request_head(Verb::take, 1, 0, 0) + "k";
  std::mt19937 random(1);
  for (int round = 0; round < 50'000; ++round) {
    std::string bytes = conversation;
    for (auto edits = random() % 4; edits > 0; --edits) {
      const char byte = static_cast<char>(random() % 2 == 0 ? random() % 8 : random());
      bytes.replace(random() % bytes.size(), random() % 3, random() % 3, byte);
    }
    REQUIRE(kvs_parser_is_sound(bytes));
  }
}
