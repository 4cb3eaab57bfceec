#include "lib/messaging/dispatcher.hpp"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "lib/link/parcel.hpp"
#include "lib/messaging/handler_run.hpp"
#include "lib/support/counter.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {

using namespace std::chrono_literals;

/// Reads a batch's messages for as long as it holds the batch's cursor, which it lets go when a
/// handler suspends or when other workers should share slow handlers.
class BatchRun final : public HandlerRun {
 public:
  BatchRun(Dispatcher& dispatcher, Worker& worker, ThreadState& state, Batch& batch)
      : HandlerRun(worker, state, batch.lane),
        dispatcher_(dispatcher),
        batch_(batch),
        is_routed_(batch.hop != Hop::direct || !batch.copy.empty()) {}

  void run() {
    begin();
    if (!batch_.opened) {
      dispatcher_.open(batch_);
      is_lone_ = batch_.unread == 1;
    }
    while (holding_) run_slice();
    send_follow_ups(dispatcher_.channel_);
    report(0);
    end([this] {
      if (!has_left_batch_) leave_batch();
      for (const Pin& pin : own_pins_) pin.object->unpin();
    });
  }

 private:
  void let_go() noexcept override {
    if (!holding_) return;
    save_cursor();
    slice_ -= std::exchange(left_, 0);
    stop_holding();
  }

  void leave_batch() noexcept {
    has_left_batch_ = true;
    // A sole holder spares itself the read-modify-write.
    if (batch_.holders.load(std::memory_order_acquire) == 1 ||
        batch_.holders.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      dispatcher_.release_pins(batch_);
      state_.spent.push_front(batch_);
    }
  }

  /// A handler that waits must not keep alive what other PEs' parcels in its bundle refer to.
  void keep_only_own_pins() {
    if (has_left_batch_ || in.pins.size() == batch_.pins.size()) return;
    own_pins_.assign(in.pins.begin(), in.pins.end());
    in.pins = own_pins_;
    for (const Pin& pin : own_pins_) pin.object->pin();
    leave_batch();
  }

  void stop_holding() noexcept {
    holding_ = false;
    if (batch_.unread == 0 && batch_.ticket == 0) return;
    Channel& channel = dispatcher_.channel_;
    ScopedLock lock(channel);
    if (batch_.unread == 0) return channel.consumed(batch_);
    batch_.holders.fetch_add(1, std::memory_order_relaxed);
    channel.inboxes().put_back(batch_);
    lock.unlock();
    worker_.executor().wake_one();
  }

  /// A handler that takes longer than this is worth the cost of handing its neighbours on.
  static constexpr auto quick_time = 4us;
  /// How many quick handlers run before their time is checked again.
  static constexpr std::uint64_t quick_slice = 2048;

  void run_slice() {
    const Batch::Cursor& cursor = batch_.cursor;
    while (cursor.left_in_run == 0) next_run();
    if (const auto refused = state_.admission(worker_).refusal_of(cursor.run)) [[unlikely]] {
      return defer(*refused);
    }
    TeamState& team = dispatcher_.teams_.find(cursor.run.team);
    if (in.team != &team || kind_ != cursor.run.kind || source != cursor.origin) report(0);
    source = cursor.origin;
    if (!batch_.pins.empty()) {
      in.pins = std::ranges::equal_range(batch_.pins, static_cast<std::uint32_t>(source), {},
                                         &Pin::lender);
    }
    kind_ = cursor.run.kind;
    in.team = &team;
    in.at = batch_.bytes.data() + cursor.at;
    in.end = batch_.bytes.data() + cursor.run_end;

    const CodeId id = cursor.run.handler;
    ThreadState::KnownHandler& handler = known_handler(id);
    const bool timed = worker_.executor().options().workers > 1 && batch_.unread > 1 &&
                       kind_ != RunKind::reply &&
                       !(dispatcher_.only_on_main_ && cursor.run.is_users);
    sharing_ = timed && !handler.quick;
    slice_ = std::min(cursor.left_in_run, !timed ? cursor.left_in_run : sharing_ ? 1 : quick_slice);
    left_ = slice_;
    saved_ = 0;
    float_mode_.load();
    const Deadline start = timed ? Clock::now() : Deadline{};
    call(handler);
    if (timed && handler.id == id) handler.quick = Clock::now() - start < slice_ * quick_time;

    if (holding_) {
      save_cursor();
      if (batch_.unread == 0) let_go();
    }
    unreported_ += static_cast<std::int64_t>(std::exchange(slice_, 0));
  }

  /// Leaves the unread runs that match to a thread that admits them, and goes on with the others.
  [[gnu::noinline]] void defer(RunFilter runs) {
    Channel& channel = dispatcher_.channel_;
    if (!batch_.copy.empty() && batch_.copied_by == runs) {
      holding_ = false;
      batch_.holders.fetch_add(1, std::memory_order_relaxed);
      const ScopedLock lock(channel);
      return channel.inboxes().deferred().push_front({batch_.lane, runs}, {&batch_});
    }
    DeferredRuns::Entry entry{.source = batch_.cursor.origin, .bytes = copy_out(runs)};
    for (const Pin& pin : batch_.pins) {
      pin.object->pin();
      entry.pins.push_back({pin.id, pin.object, false, pin.lender});
    }
    {
      const ScopedLock lock(channel);
      channel.inboxes().deferred().push_back({batch_.lane, runs}, std::move(entry));
      channel.inboxes().review_brake();
    }
    if (batch_.unread == 0) stop_holding();
    if (!state_.runs_users_handlers) worker_.executor().wake_main();
    worker_.executor().rouse_progress_thread();
  }

  /// The rest of the current run and the later runs that match, as a batch. They count as read.
  std::vector<std::byte> copy_out(RunFilter runs) {
    std::vector<std::byte> copy;
    const auto append = [&](const RunHeader& run, Bytes body) {
      copy.resize(copy.size() + run_size(body.size()));
      std::byte* at = copy.data() + copy.size() - run_size(body.size());
      write_fixed(at, run);
      std::ranges::copy(body, at);
    };
    std::optional<RunHeader> parcel;  // that has begun, and has no run in the copy yet
    const auto add = [&](const RunHeader& run, Bytes body) {
      if (run.kind == RunKind::parcel) parcel = run;
      if (!runs.matches(run) || was_copied_out(run)) return;
      if (parcel) append(*parcel, {});
      parcel.reset();
      append(run, body);
      batch_.unread -= run.extent.messages();
    };
    Batch::Cursor& cursor = batch_.cursor;
    RunHeader rest = cursor.run;
    rest.extent = Extent::of(std::exchange(cursor.left_in_run, 0), cursor.run_end - cursor.at);
    add(rest, batch_.bytes.subspan(cursor.at, rest.extent.bytes()));
    for_each_run(batch_.bytes.subspan(run_aligned(cursor.run_end)), add);
    batch_.copied_out.push_back(runs);
    copy.shrink_to_fit();
    return copy;
  }

  [[nodiscard]] bool was_copied_out(const RunHeader& run) const noexcept {
    return std::ranges::any_of(batch_.copied_out,
                               [&](RunFilter runs) { return runs.matches(run); });
  }

  void next_run() {
    Batch::Cursor& cursor = batch_.cursor;
    const std::size_t start = run_aligned(cursor.run_end);
    LAMELLAR_ASSERT(start + sizeof cursor.run <= batch_.bytes.size());
    std::memcpy(&cursor.run, &batch_.bytes[start], sizeof cursor.run);
    if (cursor.run.kind == RunKind::parcel) cursor.origin = pe_of_parcel(cursor.run);
    cursor.at = start + sizeof cursor.run;
    cursor.run_end = cursor.at + cursor.run.extent.bytes();
    cursor.left_in_run = was_copied_out(cursor.run) ? 0 : cursor.run.extent.messages();
  }

  void save_cursor() noexcept {
    const std::uint64_t read = slice_ - left_ - std::exchange(saved_, slice_ - left_);
    LAMELLAR_ASSERT(read <= batch_.cursor.left_in_run && read <= batch_.unread);
    batch_.cursor.left_in_run -= read;
    batch_.unread -= read;
    batch_.cursor.at = static_cast<std::size_t>(in.at - batch_.bytes.data());
  }

  // The sender's slot is freed before the batch's last handler runs, however long that takes.
  void on_last() override {
    save_cursor();
    if (sharing_ || batch_.unread == 0) let_go();
  }

  /// Reports the handlers that have finished, and `ahead` of the current slice.
  void report(std::int64_t ahead) {
    const auto count = static_cast<std::uint64_t>(std::exchange(unreported_, -ahead) + ahead);
    if (count == 0) return;
    bump(state_.messages_received, count);
    if (kind_ == RunKind::reply) {
      dispatcher_.count_answers(*in.team, source, count);
    } else if (kind_ == RunKind::one_way) {
      const std::uint64_t withheld = std::min(count, withheld_);
      withheld_ -= withheld;
      if (count != withheld)
        dispatcher_.acknowledge(*in.team, source, count - withheld, is_routed_);
    }
  }

  bool withhold_acknowledgement() noexcept override {
    if (kind_ == RunKind::one_way) ++withheld_;
    return kind_ == RunKind::one_way;
  }

  void before_suspending() noexcept override {
    // All of the slice but the handler that waits. Between slices there is none.
    report(slice_ == 0 ? 0 : static_cast<std::int64_t>(slice_) - 1);
    keep_only_own_pins();
  }

  Dispatcher& dispatcher_;
  Batch& batch_;          // not to be used once it has left that
  const bool is_routed_;  // acknowledgements go back the way that the messages came
  std::vector<Pin> own_pins_;

  bool has_left_batch_ = false;
  bool holding_ = true;
  bool sharing_ = false;  // the rest goes to other workers once this slice has been read
  RunKind kind_ = RunKind::request;
  std::uint64_t withheld_ = 0;   // acknowledgements that a DeferredMessage will send
  std::uint64_t slice_ = 0;      // messages given to the handler's loop
  std::uint64_t saved_ = 0;      // of those, how many the cursor has been moved past
  std::int64_t unreported_ = 0;  // of earlier slices; negative where this one was reported ahead
};

void ThreadState::make_tables() const {
  requests->make_tables();
  follow_ups->make_tables();
  (running != nullptr ? follow_ups : requests)->select();
}

void ThreadState::wait_for_postponed() {
  const Contention contention(Contends::for_budget);
  for (const auto& [queue, wait] : std::exchange(postponed, {})) wait();
}

void Dispatcher::acknowledge(const TeamState& team, Pe source, std::uint64_t count,
                             bool is_routed) noexcept {
  const RunHeader header{{}, team.id, RunKind::acknowledgement, false, Extent::of(count, 0)};
  const ScopedLock lock(channel_);
  const Bytes batch = std::as_bytes(std::span(&header, 1));
  is_routed ? channel_.send_routed(source, batch) : channel_.send(source, Lane::control, batch);
}

void Dispatcher::open(Batch& batch) {
  batch.opened = true;
  batch.cursor = {.origin = batch.source};
  batch.unread = 0;
  batch.copied_out.clear();
  batch.holders.store(1, std::memory_order_relaxed);
  Pe origin = batch.source;
  for_each_run(batch.bytes, [&](const RunHeader& run, Bytes body) {
    batch.unread += run.extent.messages();
    if (run.kind == RunKind::parcel) origin = pe_of_parcel(run);
    if (run.kind != RunKind::pins) return;
    for (Reader ids(body); ids.at != ids.end;) {
      batch.pins.push_back(pin_host_->adopt(decode<ObjectId>(ids), origin));
    }
  });
  if (batch.pins.size() > 1) {
    std::ranges::sort(batch.pins, {}, [](const Pin& pin) { return std::pair(pin.lender, pin.id); });
  }
}

void Dispatcher::release_pins(Batch& batch) noexcept {
  for (const Pin& pin : batch.pins) pin_host_->release(pin);
  batch.pins.clear();
}

void Dispatcher::run(Worker& worker, ThreadState& state, Batch& batch) noexcept {
  or_fail([&] {
    if (batch.lane == Lane::control) {
      run_control(state, batch);
    } else if (!run_if_lone(worker, state, batch)) {
      run_on_fiber(worker, [&] { return BatchRun(*this, worker, state, batch); });
    }
  });
}

inline void Dispatcher::run_control_message(Pe source, Bytes message, std::span<const Pin> pins) {
  RunHeader run;
  std::memcpy(&run, message.data(), sizeof run);
  const std::shared_ptr<TeamState> team = teams_.share(run.team);
  if (run.kind == RunKind::acknowledgement) {
    count_answers(team ? *team : teams_.world(), source, run.extent.messages());
  } else if (team) {
    Reader in(message.subspan(sizeof run, run.extent.bytes()));
    in.pins = pins;
    in.team = team.get();
    services_[static_cast<std::size_t>(run.handler)]->on_message(source, in);
  }
}

void Dispatcher::run_control(ThreadState& state, Batch& batch) {
  // Such a batch is a bundle, or else one run and then perhaps its pins.
  RunHeader run;
  std::memcpy(&run, batch.bytes.data(), sizeof run);
  if (batch.hop != Hop::direct) {
    for_each_parcel(batch.bytes,
                    [this](Pe origin, Bytes one) { run_control_message(origin, one, {}); });
  } else if (batch.bytes.size() == run_size(run.extent.bytes())) {
    run_control_message(batch.source, batch.bytes, {});
  } else {
    open(batch);
    bump(state.runs.started);
    run_control_message(batch.source, batch.bytes, batch.pins);
    release_pins(batch);
    bump(state.runs.finished);
  }
  if (batch.ticket != 0) {
    const ScopedLock lock(channel_);
    channel_.consumed(batch);
  }
  state.spent.push_front(batch);
}

}  // namespace lamellar::detail
