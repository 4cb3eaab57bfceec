#pragma once

#include <typeinfo>
#include <utility>

#include "executor/executor.hpp"
#include "lib/messaging/dispatcher.hpp"
#include "lib/messaging/handler_names.hpp"
#include "lib/support/counter.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {

/// One fiber's turn with some messages. While it has the thread, what is sent is a follow-up.
class HandlerRun : public Delivery, private SuspendObserver {
 public:
  /// The lane that the running handler's message came on.
  [[nodiscard]] Lane lane() const noexcept { return lane_; }

  /// Whether the running handler's message was the only one in its batch. It is true only once, as
  /// one handler may answer many messages that were kept.
  bool claim_lone_reply() noexcept { return std::exchange(is_lone_, false); }

  /// From a handler: puts the messages after its own back in the inbox, and marks its Delivery as
  /// interrupted.
  void interrupt() noexcept {
    is_interrupted_ = true;
    let_go();
  }

  void set_name(const std::type_info& name) final {
    ThreadState::KnownHandler& handler = known_handler(handler_);
    if (handler.name == nullptr) handler.name = readable_name(name);
    name_ = handler.name;
    worker_.set_handler_name(name_);
  }

  [[nodiscard]] bool should_wait_on_stack() const noexcept final {
    return lane_ == Lane::request && !worker_.is_overcrowded();
  }

 protected:
  HandlerRun(Worker& worker, ThreadState& state, Lane lane)
      : Delivery(worker.executor().float_mode()), worker_(worker), state_(state), lane_(lane) {}
  ~HandlerRun() = default;

  /// Leaves the unread messages to other fibers.
  virtual void let_go() noexcept {}
  virtual void before_suspending() noexcept {}

  void begin() noexcept {
    worker_.fiber()->observer = this;
    take_thread();
    bump(state_.runs.started);
  }

  /// After the last handler.
  void send_follow_ups(const Channel& channel) {
    if (!state_.postponed.empty()) state_.wait_for_postponed();
    // With more to run, they can wait for company.
    if (!channel.has_backlog()) state_.follow_ups->flush();
  }

  /// `release_pins` comes once the thread is no longer a handler's.
  void end(std::invocable auto release_pins) {
    worker_.fiber()->observer = nullptr;
    leave_thread();
    release_pins();
    bump(state_.runs.finished);
  }

  ThreadState::KnownHandler& known_handler(CodeId id) {
    constexpr unsigned function_alignment_bits = 4;
    const auto place = static_cast<std::uint64_t>(id) >> function_alignment_bits;
    ThreadState::KnownHandler& known = state_.known[place % state_.known.size()];
    if (known.id != id) [[unlikely]] {
      known = {id, reinterpret_cast<void (*)(Delivery&)>(const_cast<void*>(code_address(id)))};
    }
    return known;
  }

  void call(const ThreadState::KnownHandler& handler) {
    handler_ = handler.id;
    if (worker_.is_recorded()) [[unlikely]] {
      const Span span(SpanLabel::Kind::handler, {}, static_cast<std::uint64_t>(handler_));
      handler.run(*this);
    } else {
      handler.run(*this);
    }
  }

  Worker& worker_;
  ThreadState& state_;
  bool is_lone_ = false;

 private:
  void on_suspend() noexcept final {
    let_go();
    before_suspending();
    contends_ = worker_.fiber()->contends != Contends::no;
    if (contends_) ++state_.contenders[handler_];
    leave_thread();
  }

  void on_resume() noexcept final {
    if (std::exchange(contends_, false) && --state_.contenders[handler_] == 0)
      state_.contenders.erase(handler_);
    take_thread();
  }

  void take_thread() noexcept {
    worker_.set_handler_name(name_);
    state_.running = this;
    state_.follow_ups->select();
  }

  void leave_thread() noexcept {
    worker_.set_handler_name(nullptr);
    state_.running = nullptr;
    state_.requests->select();
  }

  const Lane lane_;
  bool contends_ = false;  // it is suspended, and counted among the thread's contenders
  CodeId handler_{};
  const char* name_ = nullptr;
};

/// Runs the HandlerRun that `make` gives on a fiber, until it has finished or first suspends. It
/// lives on the fiber's own stack, and `make` is not used after that.
template <std::invocable Make>
[[gnu::always_inline]] inline void run_on_fiber(Worker& worker, Make make) {
  struct Start final : Task {
    Start(Worker& worker, Make make) : Task(worker.executor().float_mode()), make(make) {}

    void run() noexcept override {
      auto run = make();
      or_fail([&run] { run.run(); });
    }

    Make make;
  } start(worker, make);
  worker.run_now(start);
}

}  // namespace lamellar::detail
