#include "backends/shmem/ring.hpp"

#include <deque>
#include <memory>
#include <random>

#include <doctest/doctest.h>

using namespace lamellar::detail;

namespace {

struct Expectations final : CommandSink {
  void on_command(lamellar::Pe /*source*/, std::uint64_t header, Bytes payload) override {
    REQUIRE_FALSE(payloads.empty());
    REQUIRE(header == received++);
    REQUIRE(std::ranges::equal(payload, payloads.front()));
    payloads.pop_front();
  }

  std::deque<std::vector<std::byte>> payloads;
  std::uint64_t received = 0;
};

}  // namespace

TEST_CASE("a ring delivers in order, even payloads that look like the next lap's stamps") {
  const auto ring = std::make_unique<Ring>();
  RingWriter writer;
  RingReader reader;
  writer.open(*ring);
  reader.open(*ring);
  Expectations sink;
  std::mt19937 random(1);
  std::uint64_t position = 0;
  std::size_t refusals = 0;

  for (std::uint64_t sent = 0; sent < 20'000;) {
    std::vector<std::byte> payload(random() % (random() % 3 == 0 ? max_command_payload + 1 : 100));
    for (std::size_t line = 1, at = Ring::line_size - Ring::record_overhead;
         at + 8 <= payload.size(); ++line, at += Ring::line_size) {
      const std::uint64_t forged = Ring::stamp(position + line + Ring::line_count, 1);
      std::memcpy(&payload[at], &forged, sizeof forged);
    }
    const bool written = writer.write(sent, payload);
    if (written) {
      ++sent;
      position = Ring::after(position, payload.size());
      sink.payloads.push_back(payload);
    }
    refusals += written ? 0 : 1;
    if (!written || random() % 40 == 0) {
      REQUIRE(reader.read(0, sink));
      REQUIRE((sink.payloads.empty() && !reader.has_record()));
    }
  }
  CHECK(refusals > 0);
}
