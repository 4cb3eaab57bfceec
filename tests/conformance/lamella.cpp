// What every lamella must do, checked on the one that the settings choose, with no layer above it.
#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <thread>

#include <doctest/doctest.h>

#include "lib/bootstrap/launcher.hpp"
#include "lib/runtime/transport.hpp"
#include "lib/support/settings.hpp"

using namespace lamellar;
using namespace lamellar::detail;
using namespace std::chrono_literals;

namespace {

/// Smaller than the largest transfer here, so that a lamella that cuts transfers up has to.
constexpr std::uint64_t largest_operation = 1'000'000;

std::string pattern(std::size_t size, std::uint64_t seed) {
  std::string bytes(size, '\0');
  for (std::size_t i = 0; i < size; ++i)
    bytes[i] = static_cast<char>((i + seed) * 2654435761U >> 11);
  return bytes;
}

/// One PE. Commands are found by their source and header, as a lamella promises no order.
class Node final : CommandSink {
 public:
  Node()
      : config_(Config::from_env()),
        bootstrap_(join_job(config_)),
        census_(take_census(
            *bootstrap_, PeerInfo::of_this_process(bootstrap_->my_pe(), config_, random_token()))),
        grid_(census_.layout),
        me(bootstrap_->my_pe()),
        pes(bootstrap_->num_pes()),
        next((me + 1) % pes),
        previous((me + pes - 1) % pes),
        transport(config_, *bootstrap_, census_, grid_, {}, PLUGIN_DIR, options()),
        lamella(transport.lamella()) {}

  bool poll() {
    const bool has_moved = lamella.progress();
    return lamella.poll(*this) || has_moved;
  }

  void poll_until(const std::function<bool()>& done) {
    while (!done()) {
      if (!poll()) std::this_thread::yield();
    }
    lamella.flush();
  }

  void send(Pe pe, std::uint64_t header, std::string_view payload) {
    poll_until([&] { return lamella.send(pe, header, std::as_bytes(std::span(payload))); });
  }

  [[nodiscard]] bool has(Pe source, std::uint64_t header) const {
    return arrived_.contains({source, header});
  }

  std::string receive(Pe source, std::uint64_t header) {
    poll_until([&] { return has(source, header); });
    return std::move(arrived_.extract({source, header}).mapped());
  }

  /// Gives `payload` to one PE and takes another's. Every PE calls it in the same order.
  std::string exchange(Pe to, Pe from, std::string_view payload) {
    send(to, --last_header_, payload);
    return receive(from, last_header_);
  }

  void barrier() {
    for (std::size_t step = 1; step < pes; ++step)
      exchange((me + step) % pes, (me + pes - step) % pes, {});
  }

  void transfer(const std::vector<Transfer>& transfers) {
    struct Counter final : Completion {
      void on_complete() noexcept override { ++count; }
      std::size_t count = 0;
    } completed;
    for (const Transfer& each : transfers)
      poll_until([&] { return lamella.transfer(each, completed); });
    poll_until([&] { return completed.count >= transfers.size(); });
    CHECK(completed.count == transfers.size());
  }

  /// Polls once, and otherwise sleeps as the lamella says. False if it was not woken from a rest
  /// that should have a wake-up, for which it waits far longer than the runtime would.
  bool poll_or_sleep() {
    if (poll()) return true;
    lamella.prepare_to_arm();
    const Lamella::Rest rest = lamella.arm();
    const auto [first, second] = lamella.descriptors();
    std::array<pollfd, 3> fds{
        {{transport.doorbell().fd(), POLLIN, 0}, {first, POLLIN, 0}, {second, POLLIN, 0}}};
    const bool woken =
        rest == Lamella::Rest::none ||
        detail::poll_until(fds, deadline_after(rest == Lamella::Rest::brief ? 1ms : 20'000ms));
    transport.doorbell().silence();
    lamella.disarm();
    return woken || rest == Lamella::Rest::brief;
  }

  /// Peers poll until all have drained, which they agree on by other means.
  void leave() {
    barrier();
    poll_until([&] { return lamella.drain(); });
    std::atomic<bool> all_drained{false};
    const std::jthread meeting([&] {
      bootstrap_->exchange({});
      all_drained = true;
    });
    poll_until([&] { return all_drained.load(); });
  }

 private:
  static NetworkOptions options() {
    NetworkOptions network;
    network.largest_operation = largest_operation;
    return network;
  }

  void on_command(Pe source, std::uint64_t header, Bytes payload) override {
    const std::string bytes(reinterpret_cast<const char*>(payload.data()), payload.size());
    if (!arrived_.emplace(std::pair(source, header), bytes).second)
      throw Error("a command came twice");
  }

  Config config_;
  std::unique_ptr<Bootstrap> bootstrap_;
  const Census census_;
  const Grid grid_;
  std::map<std::pair<Pe, std::uint64_t>, std::string> arrived_;
  std::uint64_t last_header_ = 0;

 public:
  const Pe me;
  const std::size_t pes;
  const Pe next;
  const Pe previous;
  Transport transport;
  Lamella& lamella;
};

Node* node = nullptr;

/// A block that this PE exposes, and the key of the next PE's.
struct Window {
  Window(std::size_t size, const std::string& contents)
      : block(node->transport.heap()->allocate(size)), segment(node->lamella.expose(block)) {
    std::memcpy(block.data(), contents.data(), contents.size());
    CHECK(segment->key().size() <= max_key_size);
    next_key = node->exchange(node->previous, node->next, segment->key());
  }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() { node->barrier(); }

  [[nodiscard]] std::string_view bytes(std::size_t offset, std::size_t size) const {
    return {reinterpret_cast<const char*>(block.data()) + offset, size};
  }

  HeapBlock block;
  std::unique_ptr<Segment> segment;
  std::string next_key;
};

constexpr std::array<std::size_t, 9> transfer_sizes{
    0,        1, 8, 4097, 65'536, largest_operation - 1, largest_operation, largest_operation + 1,
    5'000'003};

void transfer_many(std::size_t count, std::size_t size) {
  const Window source(count * size, pattern(count * size, node->me));
  const Window fetched(count * size, {});
  const Window pushed(count * size, {});
  std::vector<Transfer> transfers;
  for (std::size_t at = 0; at < count * size; at += size) {
    transfers.push_back({Transfer::Direction::get, node->next, source.next_key, at,
                         fetched.segment.get(), at, size});
    transfers.push_back({Transfer::Direction::put, node->next, pushed.next_key, at,
                         source.segment.get(), at, size});
  }
  node->transfer(transfers);
  node->barrier();
  CHECK((fetched.bytes(0, count * size) == pattern(count * size, node->next)));
  CHECK((pushed.bytes(0, count * size) == pattern(count * size, node->previous)));
}

}  // namespace

TEST_CASE("a transfer can be the first thing between two PEs") {
  // The key travels one way round the ring, and the transfer is to the PE that it came from.
  const Window source(64, pattern(64, node->me));
  const Window target(64, {});
  node->transfer(
      {{Transfer::Direction::get, node->next, source.next_key, 0, target.segment.get(), 0, 64}});
  CHECK(target.bytes(0, 64) == pattern(64, node->next));
}

TEST_CASE("commands of every size arrive once and whole, from all to all") {
  constexpr std::uint64_t high_bits = 0x7edc'ba98'0000'0000;
  for (std::size_t size = 0; size <= max_command_payload; ++size) {
    for (Pe pe = 0; pe < node->pes; ++pe)
      node->send(pe, high_bits + size, pattern(size, node->me + pe));
  }
  for (std::size_t size = 0; size <= max_command_payload; ++size) {
    for (Pe pe = 0; pe < node->pes; ++pe)
      CHECK((node->receive(pe, high_bits + size) == pattern(size, node->me + pe)));
  }
}

TEST_CASE("a flood at a PE that is not polling loses nothing") {
  constexpr std::uint64_t count = 20'000;
  node->barrier();
  if (node->me == 0) std::this_thread::sleep_for(200ms);
  for (std::uint64_t i = 0; i < count; ++i) node->send(0, i, pattern(i % 300, i));
  for (Pe pe = 0; node->me == 0 && pe < node->pes; ++pe) {
    for (std::uint64_t i = 0; i < count; ++i) CHECK((node->receive(pe, i) == pattern(i % 300, i)));
  }
  node->barrier();
}

TEST_CASE("a get copies exactly the bytes asked for") {
  for (const std::size_t size : transfer_sizes) {
    const Window source(size + 16, pattern(size + 16, node->me));
    const Window target(size + 16, {});
    node->transfer({{Transfer::Direction::get, node->next, source.next_key, 3, target.segment.get(),
                     5, size}});
    CHECK((target.bytes(4, size + 2) ==
           '\0' + pattern(size + 16, node->next).substr(3, size) + '\0'));
  }
}

TEST_CASE("a put is visible at its target when it completes") {
  for (const std::size_t size : transfer_sizes) {
    const Window source(size + 16, pattern(size + 16, node->me));
    const Window target(size + 16, {});
    node->transfer({{Transfer::Direction::put, node->next, target.next_key, 5, source.segment.get(),
                     3, size}});
    // Word goes round the other way, so that no order between the two PEs can stand in for it.
    for (std::size_t hop = 1; hop < node->pes; ++hop)
      node->exchange(node->previous, node->next, {});
    CHECK((target.bytes(4, size + 2) ==
           '\0' + pattern(size + 16, node->previous).substr(3, size) + '\0'));
  }
}

TEST_CASE("many transfers can be under way at once") { transfer_many(1000, 512); }

// It is slow, and so is run only where a small window would show.
TEST_CASE("transfers may be more than a socket holds" * doctest::skip()) {
  transfer_many(2500, 8000);
}

TEST_CASE("memory that is freed and exposed again shows its new bytes, mapped or fetched") {
  constexpr std::size_t size = 100'000;
  for (std::uint64_t turn = 0; turn < 20; ++turn) {
    const Window source(size, pattern(size, turn));
    const Window target(size, {});
    node->transfer({{Transfer::Direction::get, node->next, source.next_key, 0, target.segment.get(),
                     0, size}});
    CHECK((target.bytes(0, size) == pattern(size, turn)));
    const std::byte* mapped = node->lamella.map(node->next, source.next_key);
    CHECK((mapped == nullptr || std::memcmp(mapped, target.block.data(), size) == 0));
  }
}

TEST_CASE("a command or a peer's get wakes a PE that sleeps") {
  constexpr std::size_t size = 200'000;
  const Window source(size, pattern(size, node->me));
  const Window target(size, {});
  for (std::uint64_t turn = 0; turn < 60; ++turn) {
    if (node->me == turn % node->pes) {
      std::this_thread::sleep_for(std::chrono::microseconds(turn * turn));
      node->transfer({{Transfer::Direction::get, node->next, source.next_key, 0,
                       target.segment.get(), 0, size}});
      for (Pe pe = 0; pe < node->pes; ++pe) node->send(pe, turn, {});
    }
    while (!node->has(turn % node->pes, turn)) REQUIRE(node->poll_or_sleep());
    node->receive(turn % node->pes, turn);
    node->barrier();
  }
}

int main(int argc, char** argv) {
  doctest::Context cases(argc, argv);
  Node own;
  node = &own;
  const int status = cases.run();
  own.leave();
  return status;
}

TEST_CASE(
    "a direct copy reaches private memory, and the command of a put_notify follows its bytes") {
  for (const std::size_t size : {1, 5000, 3'000'001, 7'000'001}) {
    std::string own = pattern(size, node->me);
    std::string room(size, '\0');
    const std::uintptr_t there = std::stoull(node->exchange(
        node->previous, node->next, std::to_string(reinterpret_cast<std::uintptr_t>(room.data()))));
    const PrivateBytes bytes{node->next, there, std::as_writable_bytes(std::span(own))};
    const std::uint64_t header = 0xde9051700000000 + size;
    const Capabilities next = node->lamella.capabilities(node->next);
    const DirectCopyMode copy_mode = next.direct_copy_mode();
    const DirectCopyMode back = node->lamella.capabilities(node->previous).direct_copy_mode();
    CHECK(node->exchange(node->next, node->previous, std::to_string(static_cast<int>(copy_mode))) ==
          std::to_string(static_cast<int>(back)));
    if (next.putter != nullptr) {
      struct Read final : Completion {
        void on_complete() noexcept override { done = true; }
        bool done = false;
      } read;
      next.putter->put_notify(bytes, read, header, {});
      node->poll_until([&] { return read.done; });
    } else if (copy_mode == DirectCopyMode::copy) {
      next.copier->copy(Transfer::Direction::put, bytes);
      std::ranges::fill(own, '\0');
      next.copier->copy(Transfer::Direction::get, bytes);
      CHECK((own == pattern(size, node->me)));
      node->send(node->next, header, {});
    }
    if (back != DirectCopyMode::none &&
        node->lamella.capabilities(node->previous).lender == nullptr) {
      node->receive(node->previous, header);
      CHECK((room == pattern(size, node->previous)));
    }
    node->barrier();
  }
}

TEST_CASE("a peer can get private memory that is lent") {
  Lender* const lender = node->lamella.capabilities(node->next).lender;
  for (const std::size_t size : {1, 5000, 3'000'001}) {
    std::string own = pattern(size, node->me);
    std::string room(size, '\0');
    const auto lent =
        lender != nullptr ? lender->lend(std::as_writable_bytes(std::span(own))) : nullptr;
    const std::string key = node->exchange(node->next, node->previous, lent ? lent->key() : "");
    CHECK(key.empty() == (node->lamella.capabilities(node->previous).lender == nullptr));
    if (!key.empty()) {
      const auto target = node->lamella.register_local(std::as_writable_bytes(std::span(room)),
                                                       Transfer::Direction::get);
      node->transfer(
          {{.pe = node->previous, .remote_key = key, .local = target.get(), .size = size}});
      CHECK((room == pattern(size, node->previous)));
    }
    node->barrier();
  }
}
