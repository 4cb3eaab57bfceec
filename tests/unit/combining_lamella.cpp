#include "backends/mux/combining_lamella.hpp"

#include <barrier>
#include <functional>
#include <latch>
#include <thread>

#include <doctest/doctest.h>

#include <lamellar/error.hpp>

using namespace lamellar;
using namespace lamellar::detail;

namespace {

/// Notes the commands that it takes, and echoes them in its next poll. It has no lock.
class EchoingNetwork final : public Lamella {
 public:
  bool send(Pe pe, std::uint64_t header, Bytes payload) override {
    if (on_send) on_send(header);
    if (refuses || headers.size() == most_headers) return false;
    headers.push_back(header);
    echoes_.push(pe, header, payload);
    return true;
  }
  bool transfer(const Transfer& /*transfer*/, Completion& completion) override {
    if (!refuses) completion.on_complete();
    return !refuses;
  }
  bool poll(CommandSink& sink) override { return echoes_.deliver(sink); }

  std::unique_ptr<Segment> expose(const HeapBlock& /*block*/) override { return nullptr; }
  Rest arm() override { return Rest::sound; }
  void disarm() noexcept override {}

  std::function<void(std::uint64_t)> on_send;
  bool refuses = false;
  std::size_t most_headers = ~std::size_t{0};
  std::vector<std::uint64_t> headers;

 private:
  CommandBuffer echoes_;
};

struct CombinedNetwork : CommandSink, Completion {
  CombinedNetwork() = default;
  virtual ~CombinedNetwork() = default;

  void send(std::uint64_t header) {
    REQUIRE(lamella.send(1, header, std::as_bytes(std::span(&header, 1))));
    lamella.flush();
  }
  Lamella::Rest rest() {
    lamella.prepare_to_arm();
    return lamella.arm();
  }

  void on_command(Pe source, std::uint64_t header, Bytes payload) override {
    CHECK((source == 1 && std::ranges::equal(payload, std::as_bytes(std::span(&header, 1)))));
    heard.push_back(header);
  }
  void on_complete() noexcept override { ++completed; }

  std::unique_ptr<EchoingNetwork> owned = std::make_unique<EchoingNetwork>();
  EchoingNetwork& network = *owned;
  CombiningLamella lamella{std::move(owned)};
  std::vector<std::uint64_t> heard;
  int completed = 0;
};

using Headers = std::vector<std::uint64_t>;

}  // namespace

TEST_CASE_FIXTURE(CombinedNetwork, "a thread that is in the network makes the calls of others") {
  std::latch is_inside(1);
  std::latch may_return(1);
  network.on_send = [&](std::uint64_t header) {
    if (header != 1) return;
    is_inside.count_down();
    may_return.wait();
  };
  std::jthread holder([this] { send(1); });
  is_inside.wait();
  send(2);
  CHECK(!lamella.progress());
  CHECK(!lamella.poll(*this));
  may_return.count_down();
  holder.join();
  CHECK(network.headers == Headers{1, 2});
}

TEST_CASE_FIXTURE(CombinedNetwork, "a thread leaves the network though others never stop sending") {
  constexpr std::size_t most = CombiningLamella::most_turns;
  network.on_send = [this](std::uint64_t header) {
    if (header < 100) std::jthread([=, this] { send(header + 1); }).join();
  };
  send(0);
  CHECK(network.headers.size() == most);
  CHECK(rest() == Lamella::Rest::none);
  while (lamella.progress()) lamella.poll(*this);
  CHECK(heard.size() == 101);
}

TEST_CASE_FIXTURE(CombinedNetwork, "no call stays queued once all threads have left the network") {
  constexpr std::size_t rounds = 5000;
  std::size_t sent = 0;
  std::size_t short_rounds = 0;
  std::barrier round_end(2, [&]() noexcept {
    sent += 3;
    if (network.headers.size() != sent) ++short_rounds;
  });
  const auto take_part = [&](const std::function<void()>& work) {
    for (std::size_t round = 0; round < rounds; ++round) {
      work();
      round_end.arrive_and_wait();
    }
  };
  std::jthread other(take_part, [this] {
    send(1);
    lamella.progress();
  });
  take_part([this] {
    send(2);
    send(3);
  });
  other.join();
  CHECK(short_rounds == 0);
}

TEST_CASE_FIXTURE(CombinedNetwork, "what a network gives waits for a poll, and forbids sleep") {
  CHECK(rest() == Lamella::Rest::sound);
  REQUIRE(lamella.transfer({}, *this));
  send(7);
  CHECK(lamella.progress());
  CHECK((heard.empty() && completed == 0 && lamella.may_have_work() && !lamella.drain()));
  CHECK(rest() == Lamella::Rest::none);
  CHECK(lamella.poll(*this));
  CHECK((heard == Headers{7} && completed == 1 && !lamella.may_have_work() && lamella.drain()));
}

TEST_CASE_FIXTURE(CombinedNetwork, "what a network refuses is offered again, after short sleeps") {
  network.refuses = true;
  send(1);
  REQUIRE(lamella.transfer({}, *this));
  send(2);
  CHECK((!lamella.progress() && !lamella.drain()));
  CHECK(rest() == Lamella::Rest::brief);
  network.refuses = false;
  while (lamella.progress()) lamella.poll(*this);
  CHECK((heard == Headers{1, 2} && completed == 1 && lamella.drain()));
}

TEST_CASE_FIXTURE(CombinedNetwork,
                  "peers take turns at a network that takes one command at a time") {
  network.most_headers = 0;
  for (const std::uint64_t header : {10, 11, 20, 21, 30})
    REQUIRE(lamella.send(header / 10, header, {}));
  lamella.flush();
  while (++network.most_headers <= 5) lamella.progress();
  CHECK(network.headers == Headers{10, 20, 30, 11, 21});
}

TEST_CASE_FIXTURE(CombinedNetwork, "a network that has failed is not called again") {
  network.on_send = [](std::uint64_t header) {
    if (header == 1) throw Error("the card has gone");
  };
  std::jthread([this] { CHECK_THROWS_AS(send(1), Error); }).join();
  send(2);
  CHECK((!lamella.progress() && network.headers.empty()));
}
