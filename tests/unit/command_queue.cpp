#include "lib/link/command_queue.hpp"

#include <deque>
#include <functional>
#include <iterator>
#include <set>

#include "lib/link/forwarder.hpp"
#include "lib/link/parcel.hpp"
#include "lib/support/settings.hpp"
#include "tests/harness/property.hpp"
#include "tests/simulator/network.hpp"

using namespace lamellar;
using namespace lamellar::detail;

namespace {

constexpr std::array queue_names{"get", "getslots", "geteager", "batched",
                                 "put", "putslots", "puteager"};
constexpr std::array lanes{Lane::control, Lane::follow_up, Lane::request};

/// A message as its receiver saw it: source, destination, lane, number and length in words.
using Sighting = std::tuple<Pe, Pe, Lane, std::uint64_t, std::size_t>;

/// PEs that have only their command queues, on a network at its worst.
class Job {
 public:
  Job(std::size_t pes, const char* queue_name, std::uint32_t seed)
      : random(seed),
        network_(pes, {.seed = seed,
                       .most_extra_delay = 100 * SimulatedNetwork::step,
                       .refusal_percent = 33,
                       .maps = false}) {
    const Config config = parse_config({{"CMD_QUEUE", queue_name}, {"BUFFER_BUDGET", "256K"}});
    for (Pe pe = 0; pe < pes; ++pe) nodes_.emplace_back(network_.endpoints[pe], pe, pes, config);
  }

  CommandQueue& queue(Pe pe) { return *nodes_[pe].queue; }

  BufferPool& pool(Pe pe) { return nodes_[pe].pool; }

  void send(Pe from, Pe to, Lane lane, std::size_t words) {
    queue(from).send_copy(to, lane, new_batch(from, to, lane, words));
    if (random() % 2 == 0) register_buffers(from);
  }

  /// Sends requests to PEs 1 and 3, by way of PE 1.
  void send_bundle_from_0(std::size_t words) {
    std::vector<std::byte> bundle;
    for (const Pe to : {1U, 3U}) {
      const std::vector<std::byte> batch = new_batch(1, to, Lane::request, words);
      const RunHeader header = parcel_header(to, batch.size());
      std::ranges::copy(std::as_bytes(std::span(&header, 1)), std::back_inserter(bundle));
      std::ranges::copy(batch, std::back_inserter(bundle));
    }
    queue(0).send_copy(1, {Lane::request, Hop::first}, bundle);
  }

  /// Polls once, and runs one batch of the lane if one has arrived.
  void step(Pe pe, Lane lane) {
    network_.now += SimulatedNetwork::step;
    queue(pe).poll();
    if (random() % 4 == 0) register_buffers(pe);
    Batch* batch = queue(pe).inbox(lane).pop_front();
    if (batch == nullptr) return;
    queue(pe).started(*batch);
    for_each_run(batch->bytes, [&](const RunHeader& header, Bytes body) {
      if (header.kind == RunKind::parcel) return;
      std::vector<std::uint64_t> words(body.size() / 8);
      std::memcpy(words.data(), body.data(), body.size());
      ran.emplace(batch->source, pe, lane, words.front(), std::ranges::count(words, words.front()));
    });
    queue(pe).consumed(*batch);
    queue(pe).recycle(*batch);
  }

  /// Serves one lane alone until every PE's buffers on it are back. False if they never are.
  bool finish(Lane lane) {
    const auto on_lane = [=](const Sighting& each) { return std::get<Lane>(each) == lane; };
    const auto holds = [=](const Node& node) { return node.queue->held_bytes(lane) != 0; };
    for (int round = 0; round < 1000; ++round) {
      for (std::size_t i = 0; i < 100 * nodes_.size(); ++i) step(i % nodes_.size(), lane);
      if (std::ranges::count_if(ran, on_lane) >= std::ranges::count_if(sent, on_lane) &&
          std::ranges::none_of(nodes_, holds)) {
        return true;
      }
    }
    return false;
  }

  std::mt19937 random;
  std::multiset<Sighting> sent;
  std::multiset<Sighting> ran;

 private:
  struct Node {
    Node(Lamella& lamella, Pe pe, std::size_t pes, const Config& config)
        : pool(*heap, lamella, 1 << 18),
          queue(make_command_queue(lamella, pool, pe, pes, QueueParameters::from(config))) {}

    std::shared_ptr<Heap> heap = std::make_shared<Heap>(1 << 20, Heap::Growth::dynamic);
    BufferPool pool;
    std::unique_ptr<CommandQueue> queue;
  };

  std::vector<std::byte> new_batch(Pe from, Pe to, Lane lane, std::size_t words) {
    std::vector batch(sizeof(RunHeader) / 8 + words, ++number_);
    const RunHeader header{{}, {}, {}, true, Extent::of(1, 8 * words)};
    std::memcpy(batch.data(), &header, sizeof header);
    sent.emplace(from, to, lane, number_, words);
    const Bytes bytes = std::as_bytes(std::span(batch));
    return {bytes.begin(), bytes.end()};
  }

  void register_buffers(Pe pe) {
    BufferPool::SlowWork work = nodes_[pe].pool.take_slow_work();
    work.perform(network_.endpoints[pe]);
    work.finish();
  }

  SimulatedNetwork network_;
  std::deque<Node> nodes_;
  std::uint64_t number_ = 0;
};

}  // namespace

TEST_CASE("on every queue each message runs exactly once, however the network behaves") {
  for (const char* name : queue_names) {
    CAPTURE(name);
    check_property([name](std::uint32_t seed, const std::vector<std::uint16_t>& sizes) {
      const std::size_t pes = 1 + seed % 4;
      Job job(pes, name, seed);
      for (const std::uint16_t size : sizes) {
        job.send(job.random() % pes, job.random() % pes, lanes[job.random() % 3], 1 + size % 1200);
        while (job.random() % 3 != 0) job.step(job.random() % pes, lanes[job.random() % 3]);
      }
      for (const Lane lane : lanes) RC_ASSERT(job.finish(lane));
      RC_ASSERT(job.ran == job.sent);
    });
  }
}

TEST_CASE("a lane that nobody serves stalls no other") {
  for (const char* name : queue_names) {
    CAPTURE(name);
    Job job(2, name, 1);
    for (unsigned i = 0; i < 600; ++i) job.send(0, 1, lanes[i % 3], 1 + job.random() % 1000);
    for (const Lane lane : lanes) {
      CHECK((lane == Lane::control || job.queue(0).queued_bytes(1, lane) > 0));
      CHECK(job.finish(lane));
    }
    CHECK((job.ran == job.sent));
  }
}

TEST_CASE("bundles arrive whole though other threads forward and flush while they are copied") {
  const Grid grid(HostLayout::in_blocks(4, 2));
  const Budget budget(256 << 10);
  for (std::uint32_t seed = 0; seed < 5; ++seed) {
    Job job(4, "geteager", seed);
    Forwarder forwarder(grid, 1, budget, job.queue(1), job.pool(1));
    std::size_t depth = 0;
    std::size_t deepest = 0;
    std::function<void()> take_turn;
    const auto interrupted = [&](FunctionRef<void()> work) {
      deepest = std::max(deepest, ++depth);
      while (depth < 4 && job.random() % 4 != 0) take_turn();
      work();
      --depth;
    };
    take_turn = [&] {
      for (Pe pe = 0; pe < 4; ++pe) job.step(pe, Lane::request);
      if (job.random() % 4 == 0) forwarder.flush();
      if (job.random() % 8 == 0) forwarder.forward(interrupted);
    };
    for (int i = 0; i < 200; ++i) job.send_bundle_from_0(1 + job.random() % 1000);
    for (int turn = 0; turn < 1'000'000 && job.ran.size() < job.sent.size(); ++turn) take_turn();
    CHECK((job.ran == job.sent));
    CHECK(deepest > 1);
  }
}
