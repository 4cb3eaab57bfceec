#include "lib/world/roll_call.hpp"

#include <algorithm>
#include <thread>
#include <tuple>
#include <utility>

#include <fmt/format.h>

namespace lamellar::detail {
namespace {

constexpr std::chrono::milliseconds time_to_answer{500};

/// Of two calls that cross, every PE keeps the same one.
auto precedence(const News& news) { return std::tuple(news.round, news.number, news.is_stuck); }

}  // namespace

RollCall::RollCall(Liveness& liveness, GroupTable& groups, std::function<Doing()> doing)
    : liveness_(liveness), groups_(groups), doing_(std::move(doing)) {
  liveness_.set_listener(this);
}

RollCall::Open RollCall::open_collectives() {
  Open open;
  groups_.for_each([&](const Group& group) {
    if (const auto oldest = group.collectives->oldest_open()) open.emplace(group.id, *oldest);
  });
  return open;
}

/// With the lock held. Gives the time by which the answers are in.
Deadline RollCall::ask(GroupId group, std::uint32_t number, bool is_stuck) {
  Roll& roll = rolls_[group];
  const Deadline now = Clock::now();
  if (is_stuck || roll.question.round == 0 || roll.question.number != number ||
      now > roll.heard + 2 * time_to_answer) {
    const News question{News::Kind::roll_call,   number,
                        groups_.world().my_rank, static_cast<std::uint64_t>(group),
                        is_stuck ? 1U : 0U,      roll.question.round + 1};
    roll = {question, now, {}};
    liveness_.spread(question);
  }
  return roll.heard + time_to_answer;
}

std::vector<RollCall::Absence> RollCall::call() {
  const Open open = open_collectives();
  std::unique_lock lock(mutex_);
  Deadline answered;
  for (const auto& [group, collective] : open)
    answered = std::max(answered, ask(group, collective.number, false));
  lock.unlock();
  std::this_thread::sleep_until(answered);
  lock.lock();
  std::vector<Absence> absences;
  for (const auto& [group, collective] : open) {
    const Roll& roll = rolls_[group];
    if (roll.question.number != collective.number || roll.absent.empty()) continue;
    absences.push_back(
        {collective.call, group == GroupId::world, {roll.absent.begin(), roll.absent.end()}});
  }
  return absences;
}

bool RollCall::misses(const News& question) {
  const std::shared_ptr<Group> group = groups_.share(static_cast<GroupId>(question.group));
  return group != nullptr && !group->collectives->has_called(question.number);
}

void RollCall::on_news(const News& news, FunctionRef<void()> pass_on) {
  const std::lock_guard lock(mutex_);
  Roll& roll = rolls_[static_cast<GroupId>(news.group)];
  if (news.kind == News::Kind::absent) {
    if (precedence(news) != precedence(roll.question) || roll.absent.size() > most_pes_named)
      return;
    if (roll.absent.insert(news.pe).second) pass_on();
  } else if (precedence(news) > precedence(roll.question)) {
    roll = {news, Clock::now(), {}};
    pass_on();  // ahead of the answer, which would otherwise be taken for a stale one
    if (!misses(news)) return;
    News answer = news;
    answer.kind = News::Kind::absent;
    answer.pe = groups_.world().my_rank;
    roll.absent.insert(answer.pe);
    liveness_.spread(answer);
  }
}

// A PE that has left `main` is in a collective of the world, where any other call of the world's
// is found to differ. On a team nothing would meet it, so a long wait there is made known.
void RollCall::on_beat() {
  if (Clock::now() < next_look_) return;
  next_look_ = Clock::now() + time_to_answer;
  const Doing doing = doing_();
  Open open = doing == Doing::work ? Open() : open_collectives();
  open.erase(GroupId::world);
  const std::lock_guard lock(mutex_);
  for (const auto& [group, collective] : open) {
    const auto before = open_before_.find(group);
    if (before == open_before_.end() || before->second.number != collective.number) continue;
    const News& latest = rolls_[group].question;
    if (latest.is_stuck == 0 || latest.number != collective.number)
      ask(group, collective.number, true);
  }
  open_before_ = std::move(open);
  for (const auto& [group, roll] : rolls_) {
    if (doing != Doing::ending || roll.question.is_stuck == 0 || !misses(roll.question)) continue;
    fail(
        fmt::format("this PE has reached the end of the World, but PE {} waits for it in a "
                    "collective of a team",
                    roll.question.pe));
  }
}

}  // namespace lamellar::detail
