#include "lib/membership/liveness.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstring>
#include <utility>

#include <fmt/format.h>

#include "lib/bootstrap/supervisor.hpp"
#include "lib/membership/startup_watchdog.hpp"

namespace lamellar::detail {
namespace {

constexpr std::uint64_t beats_missed_when_silent = 3;

/// A neighbour that is stopped in a debugger gets no more, so that its socket never fills.
constexpr std::uint64_t most_unanswered_beats = 8;

Seconds beat_interval(Seconds timeout) {
  const Seconds usual(0.2);
  return timeout == Seconds{} ? usual : std::min(usual, timeout / 5);
}

std::string describe_end(const std::optional<LivenessMessage>& exit_notice) {
  if (!exit_notice) return "it was killed, or ended without a word";
  if (exit_notice->kind == LivenessMessage::Kind::throwing) return "its World failed to start";
  const auto number = static_cast<int>(exit_notice->number);
  if (exit_notice->kind == LivenessMessage::Kind::exiting)
    return fmt::format("it called exit({})", number);
  return fmt::format("it crashed with signal {} ({})", number, strsignal(number));
}

}  // namespace

Liveness::Liveness(LivenessTree tree, const HostLayout& layout, Pe my_pe, const Config& config)
    : my_pe_(my_pe),
      layout_(layout),
      timeout_(config.heartbeat_timeout),
      start_up_timeout_(config.startup_timeout),
      beat_interval_(beat_interval(timeout_)),
      children_(tree.children.size()),
      report_token_(std::move(tree.report_token)) {
  for (LivenessTree::Link& child : tree.children)
    neighbours_.emplace_back(child.pe, std::move(child.socket));
  if (tree.parent) neighbours_.emplace_back(tree.parent->pe, std::move(tree.parent->socket));
  // The thread may not run before this PE freezes, which would then seem to be still starting.
  pass_on({}, nullptr);
  launcher_ = set_failure_observer(this);
  if (!neighbours_.empty()) thread_ = std::thread([this] { or_fail([this] { watch(); }); });
}

Liveness::~Liveness() {
  if (starting_) tell_all_at_once({.kind = LivenessMessage::Kind::throwing});
  stop_watching();
  replace_failure_observer(this, starting_ ? launcher_ : nullptr);
}

void Liveness::set_listener(Listener* listener) {
  const ScopedLock lock(listener_mutex_);
  listener_ = listener;
}

void Liveness::leave() {
  count_leaver();
  all_left_.wait();
  stop_watching();  // it may still be waking this thread, whose executor is about to go
}

void Liveness::stop_watching() {
  stop_.ring();
  if (thread_.joinable()) thread_.join();
}

void Liveness::watch() {
  pthread_setname_np(pthread_self(), "lam-liveness");
  watching_thread_ = gettid();
  std::vector<pollfd> fds(neighbours_.size() + 1, {stop_.fd(), POLLIN, 0});
  for (Deadline next_beat = Clock::now(); !free_to_go_;) {
    std::ranges::transform(neighbours_, fds.begin(), &LivenessLink::events);
    poll_until(fds, next_beat);
    if (fds.back().revents != 0) break;
    for (std::size_t i = 0; i < neighbours_.size(); ++i) {
      if (fds[i].revents != 0) read(neighbours_[i]);
    }
    // Word that the job is over may have come from one neighbour as another closed.
    for (const Neighbour& neighbour : neighbours_) {
      if (neighbour.is_closed() && !free_to_go_) return lose(neighbour);
    }
    if (Clock::now() < next_beat || free_to_go_) continue;
    beat();
    next_beat = deadline_after(beat_interval_);
  }
  if (free_to_go_) await_farewells();
}

// Closing a TCP socket with a beat unread resets it, and a `go` that was lost is then never sent
// again.
void Liveness::await_farewells() {
  const Deadline deadline = deadline_after(std::chrono::seconds(5));
  for (std::size_t child = 0; child < children_; ++child) {
    Neighbour& neighbour = neighbours_[child];
    while (is_remote(neighbour) && !neighbour.is_closed()) {
      pollfd fd = neighbour.events();
      if (!poll_until({&fd, 1}, deadline)) return;
      neighbour.flush();
      if (const std::optional<LivenessMessage> message = neighbour.receive();
          message && message->kind == LivenessMessage::Kind::go)
        break;
    }
  }
}

void Liveness::read(Neighbour& neighbour) {
  neighbour.flush();
  while (const std::optional<LivenessMessage> message =
             free_to_go_ ? std::nullopt : neighbour.receive()) {
    neighbour.has_spoken = true;
    const std::uint64_t missed = neighbour.missed_beats.exchange(0);
    if (missed > beats_missed_when_silent) announce_silence(neighbour, false);
    handle(neighbour, *message);
  }
}

void Liveness::handle(Neighbour& from, const LivenessMessage& message) {
  using enum LivenessMessage::Kind;
  switch (message.kind) {
    case LivenessMessage::Kind::beat:
      return;
    case leaving:
      return count_leaver();
    case go:
      if (!free_to_go_) let_go();
      return;
    case exiting:
    case crashing:
    case throwing:
      from.exit_notice = message;
      return;
    case asks_to_report:
      if (my_pe_ != 0) return neighbours_.back().tell(message);
      if (report_token_.take()) pass_on({.kind = may_report, .pe = message.pe}, nullptr);
      return;
    case may_report:
      if (message.pe == my_pe_) report_ = Report::may_print;
      return pass_on(message, &from);
    case failed:
    case followed:
      report_ = message.kind == failed ? Report::printed_elsewhere : Report::may_print;
      tell_all_at_once(message);
      end_frozen_neighbours();
      exit_now(static_cast<int>(message.number));
    case silent:
    case host_silent:
    case heard:
    case host_heard:
      note_silence(message);
      return pass_on(message, &from);
    case probe:
    case absent:
      const ScopedLock lock(listener_mutex_);
      const auto relay = [&] { pass_on(message, &from); };
      listener_ != nullptr ? listener_->on_message(message, relay) : relay();
  }
}

void Liveness::pass_on(const LivenessMessage& message, const Neighbour* from) {
  for (Neighbour& neighbour : neighbours_) {
    if (&neighbour != from) neighbour.tell(message);
  }
}

// Silence is counted in this PE's own beats and not by the clock, so that a job which is
// suspended as a whole loses nobody when it resumes.
void Liveness::beat() {
  for (Neighbour& neighbour : neighbours_) {
    if (patience_spent(neighbour) >= 1) give_up(neighbour);
    const std::uint64_t missed = neighbour.missed_beats++;
    if (missed == beats_missed_when_silent) announce_silence(neighbour, true);
    // Now and then one still goes, or two that had both stopped would never hear each other.
    if (missed < most_unanswered_beats || std::has_single_bit(missed)) neighbour.tell({});
  }
  const ScopedLock lock(listener_mutex_);
  if (listener_ != nullptr) listener_->on_beat();
}

double Liveness::patience_spent(const Neighbour& neighbour) const noexcept {
  if (timeout_ == Seconds{}) return 0;
  return neighbour.missed_beats.load() * beat_interval_ /
         (timeout_ + (neighbour.has_spoken ? Seconds{} : start_up_timeout_));
}

bool Liveness::is_remote(const Neighbour& neighbour) const {
  return layout_.host_of(neighbour.pe()) != layout_.host_of(my_pe_);
}

void Liveness::announce_silence(const Neighbour& neighbour, bool silent) {
  using Kind = LivenessMessage::Kind;
  const Kind of_host = silent ? Kind::host_silent : Kind::host_heard;
  const Kind of_pe = silent ? Kind::silent : Kind::heard;
  const std::chrono::duration<double, std::milli> span = beats_missed_when_silent * beat_interval_;
  const LivenessMessage message{.kind = is_remote(neighbour) ? of_host : of_pe,
                                .number = static_cast<std::uint32_t>(span.count()),
                                .pe = neighbour.pe()};
  note_silence(message);
  pass_on(message, &neighbour);
}

void Liveness::note_silence(const LivenessMessage& message) {
  using enum LivenessMessage::Kind;
  const bool of_host = message.kind == host_silent || message.kind == host_heard;
  const ScopedLock lock(silence_mutex_);
  for (Pe pe = 0; pe < layout_.num_pes(); ++pe) {
    if ((of_host ? layout_.host_of(pe) : pe) != message.pe) continue;
    if (message.kind == heard || message.kind == host_heard) {
      silent_since_.erase(pe);
    } else {
      silent_since_.try_emplace(pe, Clock::now() - std::chrono::milliseconds(message.number));
    }
  }
}

std::vector<Pe> Liveness::silent_for(Seconds span) const {
  std::vector<Pe> pes;
  const ScopedLock lock(silence_mutex_);
  for (const auto& [pe, since] : silent_since_) {
    if (Clock::now() - since > span) pes.push_back(pe);
  }
  return pes;
}

/// The first PE that is not on PE 0's host; 0 if there is none.
Pe Liveness::second_host() const { return layout_.hosts().size() > 1 ? layout_.hosts()[1] : 0; }

/// The neighbours of a host's first PE have no other link by which to agree on who says that it has
/// gone. That is left to its parent or, for PE 0, to its first child.
bool Liveness::reports_loss_of(const Neighbour& neighbour) const {
  return !is_remote(neighbour) || neighbour.pe() > my_pe_ || my_pe_ == second_host();
}

void Liveness::lose(const Neighbour& neighbour) {
  if (starting_ && rings_within_grace(stop_)) return;
  if (const std::optional<LivenessMessage>& notice = neighbour.exit_notice; !notice) {
    leave_to_supervisor(neighbour, describe_signal(SIGKILL));
  } else if (notice->kind == LivenessMessage::Kind::crashing && notice->number != SIGABRT) {
    leave_to_supervisor(neighbour, describe_signal(static_cast<int>(notice->number)));
  }
  // A host's first PE is also watched from another host, if there is one. But during start-up that
  // host may not have called yet.
  const bool is_own_hosts_first = neighbour.pe() == layout_.host_of(my_pe_);
  leaves_report_to_another_ =
      is_own_hosts_first ? second_host() != 0 && !starting_ : !reports_loss_of(neighbour);
  fail(fmt::format("PE {} ended before the job did: {}", neighbour.pe(),
                   describe_end(neighbour.exit_notice)),
       peer_failure_status);
}

// A launcher that is to start the job again says why, and ends the other PEs.
void Liveness::leave_to_supervisor(const Neighbour& neighbour, std::string cause) const {
  const Supervisor* const supervisor = Supervisor::of_this_process();
  if (supervisor == nullptr || !supervisor->attempt.is_retried()) return;
  supervisor->report({neighbour.pe(), std::move(cause)});
  tell_all_at_once({.kind = LivenessMessage::Kind::failed, .number = peer_failure_status});
  exit_now(peer_failure_status);
}

void Liveness::give_up(const Neighbour& neighbour) {
  // Its socket stays open while the kernel writes its core file.
  if (neighbour.exit_notice && neighbour.exit_notice->kind == LivenessMessage::Kind::crashing)
    lose(neighbour);
  leave_to_supervisor(neighbour, fell_silent);
  const bool remote = is_remote(neighbour);
  needs_launcher_ = remote;
  leaves_report_to_another_ = !reports_loss_of(neighbour);
  fail(fmt::format("PE {} has been silent for {} s (LAMELLAR_HEARTBEAT_TIMEOUT): {}",
                   neighbour.pe(), timeout_.count(),
                   remote ? "it is stopped, or its host or the network to it is down"
                          : "it is stopped or frozen"),
       peer_failure_status);
}

// A frozen process would outlive the job. Another PE may have given one up that only this one can
// end, so half the patience is enough to kill it. One that has only just stopped looks like any
// other, so the rest are woken to read why the job ends.
void Liveness::end_frozen_neighbours() const noexcept {
  if (timeout_ == Seconds{}) return;  // it may be waiting for a debugger
  for (const Neighbour& neighbour : neighbours_) {
    if (is_remote(neighbour)) continue;
    neighbour.signal_neighbour(patience_spent(neighbour) >= 0.5 ? SIGKILL : SIGCONT);
  }
}

void Liveness::count_leaver() {
  if (++leavers_ <= children_) return;
  children_ < neighbours_.size() ? neighbours_.back().tell({.kind = LivenessMessage::Kind::leaving})
                                 : let_go();
}

void Liveness::let_go() {
  free_to_go_ = true;
  pass_on({.kind = LivenessMessage::Kind::go}, nullptr);
  all_left_.set();
}

void Liveness::tell_all_at_once(const LivenessMessage& message) const noexcept {
  for (const Neighbour& neighbour : neighbours_) neighbour.tell_at_once(message);
}

void Liveness::await_report(Seconds patience) const noexcept {
  for (const Deadline end = deadline_after(patience);
       report_ == Report::unknown && Clock::now() < end;)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

// The PEs of a host decide by its token. The winner then asks PE 0 for the token of that one's
// host, and prints anyway if no answer comes: two lines are better than none.
bool Liveness::claim_report() noexcept {
  using namespace std::chrono_literals;
  if (leaves_report_to_another_ || !report_token_.take()) {
    leaves_report_to_another_ = true;
    await_report(300ms);  // a launcher that saw this PE end would kill the one that prints
    return false;
  }
  if (layout_.host_of(my_pe_) == 0 || free_to_go_ || gettid() == watching_thread_) return true;
  neighbours_.back().tell_at_once({.kind = LivenessMessage::Kind::asks_to_report, .pe = my_pe_});
  await_report(1s);
  return report_ != Report::printed_elsewhere;
}

void Liveness::on_failure(int status, int peers_status) noexcept {
  const bool is_printed = !leaves_report_to_another_ || report_ == Report::printed_elsewhere;
  tell_all_at_once(
      {.kind = is_printed ? LivenessMessage::Kind::failed : LivenessMessage::Kind::followed,
       .number = static_cast<std::uint32_t>(peers_status)});
  end_frozen_neighbours();
  if (launcher_ != nullptr && (starting_ || needs_launcher_))
    launcher_->on_failure(status, peers_status);
}

void Liveness::on_exit_notice(ExitCause how, int number) noexcept {
  tell_all_at_once({.kind = how == ExitCause::exit ? LivenessMessage::Kind::exiting
                                                   : LivenessMessage::Kind::crashing,
                    .number = static_cast<std::uint32_t>(number)});
}

}  // namespace lamellar::detail
