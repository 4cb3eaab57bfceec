#include "lib/messaging/get_queue.hpp"

#include <deque>
#include <map>
#include <random>

#include <doctest/doctest.h>

#include "lib/support/settings.hpp"

using namespace lamellar;
using namespace lamellar::detail;

namespace {

/// A network at its worst: it maps nothing, reorders everything and refuses calls at random.
class UnrulyLamella final : public Lamella {
 public:
  UnrulyLamella(Pe my_pe, std::vector<UnrulyLamella*>& peers, std::mt19937& random)
      : my_pe_(my_pe), peers_(peers), random_(random) {
    peers.push_back(this);
  }

  std::unique_ptr<Segment> expose(const HeapBlock& block) override {
    const std::string key = std::to_string(segments_.size());
    segments_[key] = block.data();
    return std::make_unique<Segment>(block.data(), key);
  }
  std::byte* map(Pe /*pe*/, std::string_view /*key*/) override { return nullptr; }

  bool transfer(const Transfer& transfer, Completion& completion) override {
    const std::byte* from = peers_[transfer.pe]->segments_.at(std::string(transfer.remote_key));
    return delay(*this, [=, &completion](CommandSink& /*sink*/) {
      std::memcpy(transfer.local->data(), from, transfer.size);
      completion.on_complete();
    });
  }

  bool send(Pe pe, std::uint64_t header, Bytes payload) override {
    return delay(*peers_[pe],
                 [source = my_pe_, header, bytes = std::vector(payload.begin(), payload.end())](
                     CommandSink& sink) { sink.on_command(source, header, bytes); });
  }

  bool poll(CommandSink& sink) override {
    if (events_.empty()) return false;
    std::swap(events_[random_() % events_.size()], events_.back());
    events_.back()(sink);
    events_.pop_back();
    return true;
  }

  [[nodiscard]] bool may_have_work() const noexcept override { return true; }
  Rest arm() override { return Rest::brief; }
  void disarm() noexcept override {}

 private:
  using Event = std::function<void(CommandSink&)>;

  bool delay(UnrulyLamella& where, Event event) {
    if (random_() % 3 == 0) return false;
    where.events_.push_back(std::move(event));
    return true;
  }

  Pe my_pe_;
  std::vector<UnrulyLamella*>& peers_;
  std::mt19937& random_;
  std::map<std::string, std::byte*> segments_;
  std::vector<Event> events_;
};

struct Node {
  Node(std::vector<UnrulyLamella*>& peers, std::mt19937& random, const std::string& queue_name)
      : lamella(peers.size(), peers, random),
        pool(*heap, lamella, 1 << 18),
        queue(lamella, pool, 2,
              QueueParameters::from(
                  parse_config({{"CMD_QUEUE", queue_name}, {"BUFFER_BUDGET", "256K"}}))) {}

  /// Takes all that has arrived on a lane, and gives the sum of its bytes.
  std::uint64_t drain(Lane lane) {
    std::uint64_t sum = 0;
    while (Batch* batch = queue.inbox(lane).pop_front()) {
      queue.started(*batch);
      for (const std::byte byte : batch->bytes) sum += std::to_integer<std::uint64_t>(byte);
      queue.consumed(*batch);
      queue.recycle(*batch);
    }
    return sum;
  }

  std::shared_ptr<Heap> heap = std::make_shared<Heap>(1 << 20, Heap::Growth::dynamic);
  UnrulyLamella lamella;
  BufferPool pool;
  GetQueue queue;
};

}  // namespace

TEST_CASE("a GET queue delivers all over an unruly network, and a stalled lane stalls no other") {
  for (const char* name : {"get", "getslots", "geteager", "batched"}) {
    CAPTURE(name);
    std::mt19937 random(1);
    std::vector<UnrulyLamella*> peers;
    Node sender(peers, random, name);
    Node receiver(peers, random, name);
    PerLane<std::uint64_t> outstanding{};
    for (unsigned i = 0; i < 600; ++i) {
      const auto lane = static_cast<Lane>(i % lane_count);
      const std::vector bytes(8 * (1 + random() % 1000), static_cast<std::byte>(1 + i % 255));
      outstanding[lane] += bytes.size() * (1 + i % 255);
      sender.queue.send_copy(1, lane, bytes);
    }
    for (const Lane lane : {Lane::control, Lane::follow_up, Lane::request}) {
      CHECK((lane == Lane::control || sender.queue.queued_bytes(1, lane) > 0));
      for (int round = 0; round < 20'000; ++round) {
        sender.queue.poll();
        receiver.queue.poll();
        outstanding[lane] -= receiver.drain(lane);
      }
      CHECK(outstanding[lane] == 0);
      CHECK(sender.queue.held_bytes(lane) == 0);
    }
  }
}
