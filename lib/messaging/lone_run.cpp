// The dispatcher's short way, for a batch of one request or one reply.

#include <algorithm>
#include <array>

#include "lib/messaging/handler_run.hpp"

namespace lamellar::detail {

/// Runs one request, from a copy of its own.
class LoneRun final : public HandlerRun {
 public:
  // NOLINTNEXTLINE(*-member-init): filled as used
  LoneRun(Dispatcher& dispatcher, Worker& worker, ThreadState& state, Pe from,
          const LoneBatch& batch)
      : HandlerRun(worker, state, Lane::request), dispatcher_(dispatcher) {
    source = from;
    batch_.size = batch.size;
    LoneBatch::copy(batch_.room.data(), batch.room.data(), batch.size);
  }

  void run() {
    begin();
    const RunHeader run = batch_.run();
    const std::size_t end_of_run = run_size(run.extent.bytes());
    if (batch_.size != end_of_run) adopt_pins(batch_.bytes().subspan(end_of_run + sizeof run));
    in.team = &dispatcher_.teams_.find(run.team);
    in.at = batch_.room.data() + sizeof run;
    in.end = in.at + run.extent.bytes();
    left_ = 1;
    is_lone_ = true;
    call(known_handler(run.handler));
    send_follow_ups(dispatcher_.channel_);
    bump(state_.messages_received);
    end([this] {
      for (const Pin& pin : pins_.adopted()) dispatcher_.pin_host_->release(pin);
    });
  }

 private:
  /// Has room for as many as a lone batch can name, and costs nothing while it has none.
  struct Pins {
    Pins() noexcept {}  // NOLINT(*-use-equals-default,*-member-init): leaves the union unset

    [[nodiscard]] std::span<Pin> adopted() noexcept { return {all, count}; }

    union {
      Pin all[(LoneBatch::capacity - 2 * sizeof(RunHeader)) / sizeof(ObjectId)];
    };
    std::size_t count = 0;
  };

  void adopt_pins(Bytes ids) {
    for (Reader rest(ids); rest.at != rest.end; ++pins_.count) {
      std::construct_at(&pins_.all[pins_.count],
                        dispatcher_.pin_host_->adopt(decode<ObjectId>(rest), source));
    }
    if (pins_.count > 1) std::ranges::sort(pins_.adopted(), {}, &Pin::id);
    in.pins = pins_.adopted();
  }

  void on_last() override {}

  Dispatcher& dispatcher_;
  LoneBatch batch_;
  Pins pins_;
};

void Dispatcher::run_lone_request(Worker& worker, ThreadState& state, Pe source,
                                  const LoneBatch& batch) noexcept {
  run_on_fiber(worker, [&, source] { return LoneRun(*this, worker, state, source, batch); });
}

bool Dispatcher::run_if_lone(Worker& worker, ThreadState& state, Batch& batch) {
  const auto run = load_bytes<RunHeader>(batch.bytes.data());
  if (run.extent.messages() != 1 || batch.ticket != 0 || batch.opened) return false;
  const Bytes rest = batch.bytes.subspan(run_size(run.extent.bytes()));
  if (run.kind == RunKind::reply && rest.empty()) {
    run_lone_reply(state, batch.source, batch.bytes);
    state.spent.push_front(batch);
    return true;
  }
  if (run.kind != RunKind::request || batch.lane != Lane::request || !batch.copy.empty() ||
      batch.bytes.size() > LoneBatch::capacity || state.admission(worker).refusal_of(run))
    return false;
  if (!rest.empty()) {
    const auto next = load_bytes<RunHeader>(rest.data());
    if (next.kind != RunKind::pins || run_size(next.extent.bytes()) != rest.size()) return false;
  }
  LoneBatch lone;  // NOLINT(*-member-init): filled as used
  lone.size = batch.bytes.size();
  std::ranges::copy(batch.bytes, lone.room.begin());
  state.spent.push_front(batch);
  run_lone_request(worker, state, batch.source, lone);
  return true;
}

}  // namespace lamellar::detail
