#include "backends/fastbox.hpp"

#include <memory>
#include <vector>

#include <doctest/doctest.h>

using namespace lamellar;
using namespace lamellar::detail;

namespace {

/// PEs 4 and 6 of a host, in one process.
struct FastboxHost final : CommandSink {
  struct Member {
    [[nodiscard]] bool is_rung() const {
      pollfd readable{doorbell.fd(), POLLIN, 0};
      const bool rung = poll_until({&readable, 1}, Deadline());
      doorbell.silence();
      return rung;
    }

    std::atomic<bool> asleep{false};
    Doorbell doorbell;
    std::unique_ptr<Fastbox> incoming = std::make_unique<Fastbox>();
    Fastboxes boxes{std::vector<Pe>{4, 6}, {asleep, doorbell}};
  };

  FastboxHost() {
    sender.boxes.add(6, *receiver.incoming, *sender.incoming, {receiver.asleep, receiver.doorbell});
    receiver.boxes.add(4, *sender.incoming, *receiver.incoming, {sender.asleep, sender.doorbell});
  }

  /// The header says how long the payload is, and what it holds.
  [[nodiscard]] bool send(std::uint16_t header) const {
    const std::size_t size = header % (Fastbox::capacity + 1);
    return sender.boxes.find(6)->send(header, size, [=](std::byte* at) {
      std::fill_n(at, size, static_cast<std::byte>(header));
    });
  }

  void on_command(Pe source, std::uint64_t header, Bytes payload) override {
    const auto whole = static_cast<std::ptrdiff_t>(header % (Fastbox::capacity + 1));
    CHECK((source == 4 && std::ssize(payload) == whole &&
           std::ranges::count(payload, static_cast<std::byte>(header)) == whole));
    headers.push_back(header);
  }

  Member sender;
  Member receiver;
  std::vector<std::uint64_t> headers;
};

}  // namespace

TEST_CASE("a fastbox keeps its commands whole and in order, and refuses one too many") {
  FastboxHost host;
  host.receiver.boxes.begin_expecting();
  std::vector<std::uint64_t> sent;
  for (std::size_t burst = 0; burst < 40; ++burst) {
    for (std::size_t i = 0; i < burst; ++i) {
      const auto header = static_cast<std::uint16_t>(sent.size() * 257);
      REQUIRE(host.send(header) == (i < host.sender.incoming->cells.size()));
      if (i < host.sender.incoming->cells.size()) sent.push_back(header);
    }
    CHECK(host.receiver.boxes.deliver(host) == (burst != 0));
  }
  CHECK((host.headers == sent));
  for (const Pe other : {0U, 4U, 5U, 7U}) CHECK(host.sender.boxes.find(other) == nullptr);
}

TEST_CASE("answers tell a writer exactly how much room it has, however often the positions wrap") {
  FastboxHost host;
  FastboxPair& there = *host.receiver.boxes.find(4);
  FastboxPair& here = *host.sender.boxes.find(6);
  const auto any = [](std::uint16_t, Bytes) { return true; };
  const std::size_t cells = host.sender.incoming->cells.size();
  std::size_t unread = 0;
  bool is_right = true;
  for (std::size_t round = 0; round < 30'000; ++round) {
    // The shared count says for a while that it is full, so the writer has only stamps to go by.
    std::atomic<std::uint64_t>& consumed = host.receiver.incoming->consumed;
    const std::uint64_t truth = consumed.exchange(here.commands_sent() - cells);
    for (; unread < cells; ++unread) is_right &= host.send(0);
    consumed = truth;
    is_right &= !host.send(0);
    for (std::size_t i = 0; i < round % 7; ++i, --unread) is_right &= there.receive(any);
    is_right &= there.send(0, 0, [](std::byte*) {}) && here.receive(any);
  }
  CHECK(is_right);
  CHECK(here.commands_sent() > 1U << 16);
}

TEST_CASE("a command stays in its fastbox until it is expected or taken") {
  FastboxHost host;
  Fastboxes& boxes = host.receiver.boxes;
  REQUIRE(host.send(9));
  CHECK_FALSE(boxes.has_expected_command());
  CHECK_FALSE(boxes.deliver(host));
  CHECK_FALSE(boxes.find(4)->receive([](std::uint16_t, Bytes) { return false; }));
  boxes.begin_expecting();
  boxes.begin_expecting();
  boxes.end_expecting();
  CHECK(boxes.has_expected_command());
  CHECK(boxes.find(4)->receive([](std::uint16_t header, Bytes) { return header == 9; }));
  CHECK_FALSE(boxes.has_expected_command());
}

TEST_CASE("a sleeper is woken for a command, and again once that is expected") {
  FastboxHost host;
  REQUIRE(host.send(1));
  CHECK_FALSE(host.receiver.is_rung());
  host.receiver.asleep = true;
  REQUIRE(host.send(2));
  CHECK(host.receiver.is_rung());
  host.receiver.asleep = true;
  host.receiver.boxes.begin_expecting();
  CHECK(host.receiver.is_rung());
}
