#include "tools/run/launchers.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "lib/bootstrap/interfaces.hpp"
#include "lib/bootstrap/kvs/client.hpp"
#include "lib/bootstrap/launcher.hpp"
#include "lib/bootstrap/pmi_bootstrap.hpp"
#include "lib/support/bytes.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/setting_values.hpp"
#include "tools/run/own_lines.hpp"

namespace lamellar::run {

using namespace std::chrono_literals;
using detail::Clock;
using detail::Deadline;
using detail::deadline_after;
using detail::Seconds;
namespace kvs = detail::kvs;

Launchers::Launchers(Config config, bool joins, std::size_t pes, std::size_t max_restarts)
    : config_(std::move(config)) {
  meet(joins, {detail::host_name(), {}, pes, max_restarts});
  begin();
}

void Launchers::meet(bool joins, LauncherInfo own) {
  std::unique_ptr<detail::Bootstrap> bootstrap = joins ? detail::join_job(config_) : nullptr;
  plan_.members.resize(bootstrap ? bootstrap->num_pes() : 1);
  std::iota(plan_.members.begin(), plan_.members.end(), 0);
  if (plan_.members.size() == 1) {
    roster_ = {own};
  } else {
    self_ = bootstrap->my_pe();
    const auto listen = [&] {
      listener_ = std::make_unique<kvs::LinkListener>(
          detail::own_interface(config_.interface, bootstrap->reachable_host()).address,
          config_.port_range);
      own.address = listener_->address().whole();
      return detail::to_bytes(own);
    };
    for (const std::string& bytes : bootstrap->exchange_or_throw(listen, plan_.members))
      roster_.push_back(detail::from_bytes<LauncherInfo>(bytes));
  }
  bootstrap.reset();
  if (joins) detail::leave_pmi();
  for (const LauncherInfo& other : roster_) {
    if (other.max_restarts == own.max_restarts) continue;
    throw ConfigError(fmt::format("--max-restarts is {} here, but {} on {}", own.max_restarts,
                                  other.max_restarts, other.host));
  }
}

void Launchers::begin() {
  const Seconds timeout(config_.startup_timeout);
  const auto out_of_reach = [&](std::size_t other) {
    return Error(
        fmt::format("the launcher on {} is out of reach; set LAMELLAR_INTERFACE to an interface "
                    "that all hosts reach",
                    roster_[other].host));
  };
  if (self_ != 0) {
    const Deadline deadline = deadline_after(2 * timeout);
    if (!call_leader(timeout)) throw out_of_reach(0);
    for (receive(); !next_plan_; receive()) {
      if (links_.at(0).is_closed() || Clock::now() >= deadline)
        throw Error("not all launchers have reached the first");
      wait(deadline, nullptr);
    }
    return adopt(std::move(*next_plan_));
  }
  const Deadline deadline = deadline_after(timeout);
  for (std::size_t other = 1; other < roster_.size(); admit_callers()) {
    if (links_.contains(other)) {
      ++other;
    } else if (pollfd bell = listener_->readable(); !detail::poll_until({&bell, 1}, deadline)) {
      throw out_of_reach(other);
    }
  }
  publish({.members = plan_.members, .job = detail::random_token()});
}

/// How long after the first trouble a launcher that is alive has ended its PEs and been heard from.
Seconds Launchers::patience() const {
  return Seconds(config_.heartbeat_timeout != 0 ? config_.heartbeat_timeout
                                                : config_.startup_timeout) +
         6s;
}

bool Launchers::call_leader(Seconds timeout) {
  links_.clear();
  try {
    kvs::Client client(kvs::Address::parse(roster_[leader_].address), deadline_after(timeout),
                       kvs::Client::Arrival::known);
    links_.try_emplace(leader_, client.link(std::to_string(self_)),
                       Seconds(config_.heartbeat_timeout));
  } catch (const kvs::Unreachable&) {
    return false;
  }
  return true;
}

// One that an earlier plan left out may have missed commits, and never comes back.
void Launchers::admit_callers() {
  if (!listener_) return;
  for (auto& [name, socket] : listener_->take()) {
    const std::size_t caller = detail::parse_count(name).value_or(0);
    if (caller > self_ && std::ranges::binary_search(plan_.members, caller)) {
      links_.insert_or_assign(caller,
                              PeerLink(std::move(socket), Seconds(config_.heartbeat_timeout)));
    }
  }
}

void Launchers::watch(std::vector<pollfd>& fds) const {
  if (next_plan_) return;
  for (const auto& [other, link] : links_) fds.push_back(link.readable());
}

void Launchers::wait(Deadline deadline, const Signals* signals) const {
  std::vector<pollfd> fds;
  watch(fds);
  if (signals != nullptr) fds.push_back(signals->readable());
  if (listener_ && leader_ == self_) fds.push_back(listener_->readable());
  detail::poll_until(fds, deadline);
}

void Launchers::receive() {
  for (auto& [other, link] : links_) {
    // What follows a plan is about the next attempt.
    while (std::optional<PeerMessage> message = next_plan_ ? std::nullopt : link.receive()) {
      // A message may cross the plan that ends its attempt. But a leader that is lost may have sent
      // its last plan to only some.
      const bool is_current =
          message->restarts == plan_.restarts || leader_ != plan_.members.front();
      if (is_current) announce(message->trouble);
      if (is_current && message->report) reports_[other] = std::move(*message->report);
      next_plan_ = std::move(message->plan);
    }
    if (link.is_closed() && !reports_.contains(other)) announce(Trouble::loss);
  }
  // A plan that comes while PEs still run has left them out.
  if (next_plan_) trouble_ = Trouble::loss;
}

void Launchers::announce(Trouble trouble) {
  if (trouble <= trouble_) return;
  trouble_ = trouble;
  for (auto& [other, link] : links_) link.send({plan_.restarts, trouble});
}

bool Launchers::note_interruption(Report& own, Signals& signals) {
  while (signals.next()) {
  }
  if (own.is_interrupted || signals.interruption() == 0) return false;
  own.is_interrupted = true;
  if (own.status == 0) own.status = signalled_status_base + signals.interruption();
  announce(Trouble::failure);
  return true;
}

void Launchers::conclude(Report own, Signals& signals) {
  note_interruption(own, signals);
  const auto candidates = [this] {
    return std::span(std::ranges::lower_bound(plan_.members, leader_), plan_.members.end());
  };
  std::optional<Deadline> search_ends;
  while (leader_ != self_) {
    if (follow(own, signals)) return;
    links_.clear();
    trouble_ = Trouble::loss;
    if (search_ends) {
      say(fmt::format("the launcher on {} does not answer", roster_[leader_].host));
    }
    search_ends = search_ends.value_or(deadline_after(10 * patience()));
    leader_ = candidates()[1];
    note_interruption(own, signals);
    if (has_quorum(roster_, candidates()) && Clock::now() < search_ends && !own.is_interrupted)
      continue;
    say(fmt::format("the launcher on {} is lost{}", roster_[plan_.members.front()].host,
                    own.is_interrupted ? "" : ", and too few are in reach to go on"));
    plan_.final_status = own.status != 0 ? own.status : detail::peer_failure_status;
    return;
  }
  lead(own, signals);
}

/// False if the leader is lost.
bool Launchers::follow(Report& own, Signals& signals) {
  if (links_.empty() && !call_leader(std::min<Seconds>(patience(), 10s))) return false;
  PeerLink& link = links_.at(leader_);
  link.send({plan_.restarts, trouble_, own});
  Deadline deadline = detail::never;
  for (receive(); !next_plan_; receive()) {
    if (trouble_ != Trouble::none) deadline = std::min(deadline, deadline_after(4 * patience()));
    if (link.is_closed() || Clock::now() >= deadline) return false;
    wait(deadline, &signals);
    if (!note_interruption(own, signals)) continue;
    link.send({plan_.restarts, trouble_, own});
    if (leader_ != plan_.members.front()) return false;
  }
  adopt(std::move(*next_plan_));
  return true;
}

bool Launchers::awaits_a_report() const {
  return std::ranges::any_of(plan_.members, [this](std::size_t other) {
    const auto link = links_.find(other);
    return other > self_ && !reports_.contains(other) &&
           (link == links_.end() || !link->second.is_closed());
  });
}

void Launchers::lead(Report& own, Signals& signals) {
  // The others may take twice as long as this one did to find that the last leader is lost.
  const Seconds longest = (self_ == plan_.members.front() ? 1 : 2) * patience();
  for (Deadline deadline = detail::never;; wait(deadline, &signals)) {
    note_interruption(own, signals);
    admit_callers();
    receive();
    if (trouble_ != Trouble::none) deadline = std::min(deadline, deadline_after(longest));
    if (!awaits_a_report() || Clock::now() >= deadline) break;
  }
  reports_[self_] = own;
  Verdict verdict = decide(roster_, plan_, reports_);
  // One that was lost after its report matters only to a restart.
  const auto is_lost = [this](const auto& each) {
    return each.first != self_ && links_.at(each.first).is_closed();
  };
  if (!verdict.plan.final_status && std::erase_if(reports_, is_lost) != 0)
    verdict = decide(roster_, plan_, reports_);
  if (!verdict.line.empty()) say(verdict.line);
  publish(std::move(verdict.plan));
}

void Launchers::publish(Plan plan) {
  store_.reset();
  plan.job_id = detail::random_token();
  if (!plan.final_status && plan.members.size() > 1) {
    store_ = std::make_unique<kvs::Server>(kvs::Address{listener_->address().host, 0, plan.job_id},
                                           config_.port_range);
    plan.store = store_->address().place();
  }
  const PeerMessage message{.plan = plan};
  for (auto& [other, link] : links_) link.send(message);
  std::erase_if(links_, [&](const auto& each) {
    return !std::ranges::binary_search(plan.members, each.first);
  });
  adopt(std::move(plan));
}

void Launchers::adopt(Plan plan) {
  plan_ = std::move(plan);
  next_plan_.reset();
  reports_.clear();
  trouble_ = Trouble::none;
  if (plan_.final_status || std::ranges::binary_search(plan_.members, self_)) return;
  say("this host answered too late, and the job has gone on without it");
  plan_.final_status = detail::peer_failure_status;
}

}  // namespace lamellar::run
