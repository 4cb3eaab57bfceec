#include "backends/mux/address_book.hpp"

#include <map>
#include <tuple>

#include <doctest/doctest.h>

using namespace lamellar;
using namespace lamellar::detail;

namespace {

/// Keeps what it is given, and moves nothing.
class RecordingNetwork final : public NetworkLamella {
 public:
  void connect(Pe pe, const std::string& address) override {
    REQUIRE(connected.emplace(pe, address).second);
  }
  bool send(Pe pe, std::uint64_t /*header*/, Bytes payload) override {
    REQUIRE((connected.contains(pe) && payload.size() <= max_command_payload));
    sent.emplace_back(payload.begin(), payload.end());
    return true;
  }

  [[nodiscard]] std::string address() const override { return {}; }
  [[nodiscard]] std::string description() const override { return {}; }
  std::unique_ptr<Segment> expose(const HeapBlock& /*block*/) override { return nullptr; }
  bool transfer(const Transfer& /*transfer*/, Completion& /*done*/) override { return false; }
  bool poll(CommandSink& /*sink*/) override { return false; }
  Rest arm() override { return Rest::none; }

  std::map<Pe, std::string> connected;
  std::vector<std::vector<std::byte>> sent;
};

}  // namespace

TEST_CASE("a long address is asked for once, and its pieces may come in any order") {
  const Grid grid(HostLayout::in_blocks(9, 1));
  std::string address;
  while (address.size() < 10'000) address += std::to_string(address.size());
  RecordingNetwork asking;
  RecordingNetwork asked;
  AddressBook first(grid, 0, asking);
  AddressBook helper(grid, 2, asked);
  first.add(2, "two");
  helper.add(0, "zero");
  helper.add(8, address);

  CHECK((!first.knows_or_asks(8) && !first.knows_or_asks(8)));
  first.advance(asking);
  REQUIRE(asking.sent.size() == 1);
  helper.on_command(0, asking.sent.front());
  helper.advance(asked);
  REQUIRE(asked.sent.size() == 3);
  for (const std::size_t piece : {2, 0, 1}) {
    CHECK(!first.knows_or_asks(8));
    first.on_command(2, asked.sent[piece]);
    first.advance(asking);
  }
  CHECK(first.knows_or_asks(8));
  CHECK(asking.connected.at(8) == address);
}
