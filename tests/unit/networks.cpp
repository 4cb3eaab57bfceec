// What is chosen for a network before it opens, and when it counts as lost.
#include <cstdlib>

#include <doctest/doctest.h>

#include "backends/cards.hpp"
#include "backends/library_defaults.hpp"
#include "backends/mux/refusal_watch.hpp"
#include "tests/harness/temporary_directory.hpp"

using namespace lamellar::detail;

namespace {

void add_card(const TemporaryDirectory& root, const std::string& name, const std::string& cpus,
              const std::string& rate = "200 Gb/sec (4X HDR)", const std::string& manager = "0x1",
              const std::string& state = "4: ACTIVE") {
  const std::string card = "sys/class/infiniband/" + name;
  root.write(card + "/device/local_cpulist", cpus + '\n');
  root.write(card + "/device/net/ib" + name.back() + "/mtu", "2044\n");
  root.write(card + "/ports/1/state", state + '\n');
  root.write(card + "/ports/1/rate", rate + '\n');
  root.write(card + "/ports/1/link_layer", "InfiniBand\n");
  root.write(card + "/ports/1/sm_lid", manager + '\n');
  root.write(card + "/ports/1/gids/0",
             std::string("fe80:0000:0000:0000:0000:0000:0000:000") + name.back());
}

}  // namespace

TEST_CASE("PEs are spread over the nearest of the fastest cards of one subnet") {
  const TemporaryDirectory root;
  add_card(root, "mlx5_0", "0-3", "25 Gb/sec (1X EDR)");
  add_card(root, "mlx5_1", "0-3");
  add_card(root, "mlx5_2", "0-3");
  add_card(root, "mlx5_3", "4-7");
  add_card(root, "mlx5_4", "4-7", "200 Gb/sec (4X HDR)", "0x9");
  add_card(root, "mlx5_5", "4-7", "200 Gb/sec (4X HDR)", "0x1", "1: DOWN");
  const std::vector<Card> all = find_cards(root.path());
  REQUIRE(all.size() == 5);
  CHECK(all[1].interfaces == std::vector<std::string>{"ib1"});
  CHECK((is_link_down("mlx5_5", root.path()) && is_link_down("mlx5_5:1", root.path())));
  CHECK((!is_link_down("mlx5_1:1", root.path()) && !is_link_down("lo", root.path())));
  const std::vector<Card> cards = interchangeable(all);
  const auto names = [&](const std::vector<std::uint16_t>& cpus) {
    std::string last_letters;
    for (std::size_t rank = 0; rank < 4; ++rank)
      last_letters += card_for(cards, cpus, rank).name.back();
    return last_letters;
  };
  CHECK(names({1}) == "1212");
  CHECK(names({3, 4, 5}) == "3333");
  CHECK(names({0, 4}) == "1231");
  CHECK(names({9}) == "1231");
}

TEST_CASE("RoCE cards are interchangeable only on one IP network") {
  const TemporaryDirectory root;
  for (const std::string number : {"0", "1", "2"}) {
    const std::string port = "sys/class/infiniband/roce" + number + "/ports/1/";
    root.write(port + "state", "4: ACTIVE\n");
    root.write(port + "link_layer", "Ethernet\n");
    root.write(port + "gid_attrs/ndevs/0", "eth" + number + '\n');
  }
  root.write("proc/net/route",
             "Iface Destination Gateway\neth0 00000000 0100000A\neth0 0000000A 00000000\n"
             "eth1 0001000A 00000000\neth2 0000000A 00000000\n");
  const std::vector<Card> cards = interchangeable(find_cards(root.path()));
  CHECK((cards.size() == 2 && cards.back().name == "roce2"));
}

TEST_CASE("RxM is sized for the job, and shares its receives in a large one over a card") {
  Variables small = library_defaults("libfabric", {4, true, {}});
  CHECK((small["FI_UNIVERSE_SIZE"] == "4" && !small.contains("FI_OFI_RXM_USE_SRX")));
  Variables large = library_defaults("libfabric", {1024, true, {}});
  CHECK((large["FI_OFI_RXM_USE_SRX"] == "1" && large["FI_OFI_RXM_MSG_RX_SIZE"] == "2048"));
  CHECK(library_defaults("libfabric", {1024, false, {}})["FI_OFI_RXM_MSG_RX_SIZE"] == "128");
}

TEST_CASE("UCX gets TCP's settings only with a TCP device, and its cache only with a card") {
  const auto sizes_tcp = [](const char* devices, const char* own_card = "") {
    unsetenv("UCX_TLS");
    devices != nullptr ? setenv("UCX_NET_DEVICES", devices, 1) : unsetenv("UCX_NET_DEVICES");
    return library_defaults("ucx", {2, true, own_card}).contains("UCX_TCP_TX_SEG_SIZE");
  };
  CHECK((sizes_tcp(nullptr) && sizes_tcp("mlx5_0:1,lo") && sizes_tcp("lo", "mlx5_0:1")));
  CHECK((!sizes_tcp("mlx5_0:1") && !sizes_tcp(nullptr, "mlx5_0:1")));
  const auto devices = [](const char* transports) {
    setenv("UCX_TLS", transports, 1);
    return library_defaults("ucx", {2, true, "mlx5_1:1", "eth0"})["UCX_NET_DEVICES"];
  };
  CHECK((devices("all") == "mlx5_1:1,eth0" && devices("rc,sm") == "mlx5_1:1"));
  CHECK((devices("tcp").empty() && devices("^rc").empty()));
  CHECK(!library_defaults("ucx", {2, true, {}}).contains("UCX_MEM_EVENTS"));
  CHECK(library_defaults("ucx", {2, false, {}})["UCX_MEM_EVENTS"] == "n");
}

TEST_CASE("unbroken refusal is warned of once and then fatal, and a suspension does not count") {
  using namespace std::chrono_literals;
  RefusalWatch watch(1s);
  Deadline now;
  const auto verdicts_in = [&](Clock::duration span, Clock::duration step) {
    std::string verdicts;
    for (const Deadline end = now + span; now < end && !verdicts.ends_with('L'); now += step) {
      if (const auto verdict = watch.note_refused(3, now)) verdicts += verdict->is_lost ? 'L' : 'W';
    }
    return verdicts;
  };
  CHECK(verdicts_in(900ms, 1ms).empty());
  watch.note_accepted(3);
  CHECK(verdicts_in(5h, 1h).empty());
  CHECK(verdicts_in(9s, 1ms) == "W");
  CHECK(verdicts_in(2s, 1ms) == "L");
}
