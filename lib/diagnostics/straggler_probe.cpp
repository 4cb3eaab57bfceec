#include "lib/diagnostics/straggler_probe.hpp"

#include <algorithm>
#include <thread>
#include <tuple>
#include <utility>

#include <fmt/format.h>

namespace lamellar::detail {
namespace {

constexpr std::chrono::milliseconds time_to_answer{500};

/// Orders probes, so that when two cross every PE keeps the same one.
auto precedence(const LivenessMessage& message) {
  return std::tuple(message.round, message.number, message.is_stuck);
}

}  // namespace

StragglerProbe::StragglerProbe(Liveness& liveness, TeamTable& teams, std::function<Doing()> doing)
    : liveness_(liveness), teams_(teams), doing_(std::move(doing)) {
  liveness_.set_listener(this);
}

StragglerProbe::Open StragglerProbe::open_collectives() {
  Open open;
  teams_.for_each([&](const TeamState& team) {
    if (const auto oldest = team.attribute<Collectives>().oldest_open())
      open.emplace(team.id, *oldest);
  });
  return open;
}

/// With the lock held. Gives the time by which the answers are in.
Deadline StragglerProbe::ask(TeamId team, std::uint32_t number, bool is_stuck) {
  Probe& probe = probes_[team];
  const Deadline now = Clock::now();
  if (is_stuck || probe.question.round == 0 || probe.question.number != number ||
      now > probe.heard + 2 * time_to_answer) {
    const LivenessMessage question{LivenessMessage::Kind::probe, number,
                                   teams_.world().my_rank,       static_cast<std::uint64_t>(team),
                                   is_stuck ? 1U : 0U,           probe.question.round + 1};
    probe = {question, now, {}};
    liveness_.spread(question);
  }
  return probe.heard + time_to_answer;
}

std::vector<StragglerProbe::Absence> StragglerProbe::call() {
  const Open open = open_collectives();
  ScopedLock lock(mutex_);
  Deadline answered;
  for (const auto& [team, collective] : open)
    answered = std::max(answered, ask(team, collective.number, false));
  lock.unlock();
  std::this_thread::sleep_until(answered);
  lock.lock();
  std::vector<Absence> absences;
  for (const auto& [team, collective] : open) {
    const Probe& probe = probes_[team];
    if (probe.question.number != collective.number || probe.absent.empty()) continue;
    absences.push_back(
        {collective.call, team == TeamId::world, {probe.absent.begin(), probe.absent.end()}});
  }
  return absences;
}

bool StragglerProbe::misses(const LivenessMessage& question) {
  const std::shared_ptr<TeamState> team = teams_.share(static_cast<TeamId>(question.team));
  return team != nullptr && !team->attribute<Collectives>().has_called(question.number);
}

void StragglerProbe::on_message(const LivenessMessage& message, FunctionRef<void()> pass_on) {
  const ScopedLock lock(mutex_);
  Probe& probe = probes_[static_cast<TeamId>(message.team)];
  if (message.kind == LivenessMessage::Kind::absent) {
    if (precedence(message) != precedence(probe.question) || probe.absent.size() > most_pes_named)
      return;
    if (probe.absent.insert(message.pe).second) pass_on();
  } else if (precedence(message) > precedence(probe.question)) {
    probe = {message, Clock::now(), {}};
    pass_on();  // ahead of the answer, which would otherwise be taken for a stale one
    if (!misses(message)) return;
    LivenessMessage answer = message;
    answer.kind = LivenessMessage::Kind::absent;
    answer.pe = teams_.world().my_rank;
    probe.absent.insert(answer.pe);
    liveness_.spread(answer);
  }
}

// A PE that has left `main` is in a collective of the world, where any other call of the world's
// is found to differ. On a team nothing would meet it, so a long wait there is made known.
void StragglerProbe::on_beat() {
  if (Clock::now() < next_look_) return;
  next_look_ = Clock::now() + time_to_answer;
  const Doing doing = doing_();
  Open open = doing == Doing::work ? Open() : open_collectives();
  open.erase(TeamId::world);
  const ScopedLock lock(mutex_);
  for (const auto& [team, collective] : open) {
    const auto before = open_before_.find(team);
    if (before == open_before_.end() || before->second.number != collective.number) continue;
    const LivenessMessage& latest = probes_[team].question;
    if (latest.is_stuck == 0 || latest.number != collective.number)
      ask(team, collective.number, true);
  }
  open_before_ = std::move(open);
  for (const auto& [team, probe] : probes_) {
    if (doing != Doing::ending || probe.question.is_stuck == 0 || !misses(probe.question)) continue;
    fail(
        fmt::format("this PE has reached the end of the World, but PE {} waits for it in a "
                    "collective of a team",
                    probe.question.pe));
  }
}

}  // namespace lamellar::detail
