#include "lib/link/deferred_runs.hpp"

#include <algorithm>
#include <utility>

namespace lamellar::detail {
namespace {

std::size_t memory_of(const DeferredRuns::Entry& entry) {
  if (entry.batch != nullptr) return sizeof(Batch) + entry.batch->copy.size();
  return sizeof entry + entry.bytes.size() + entry.pins.size() * sizeof(Pin);
}

bool is_whole(const DeferredRuns::Entry& entry) {
  return entry.batch != nullptr && !entry.batch->opened;
}

bool is_admitted(const DeferredRuns::Key& key, const Admission& admission) {
  return (admission.requests || key.lane != Lane::request) && admission.admits(key.runs);
}

}  // namespace

DeferredRuns::DeferredRuns(std::size_t limit)
    : for_main_{Allowance(limit)},
      requests_{Allowance(limit / 2)},
      follow_ups_{Allowance(limit / 2)} {}

DeferredRuns::Account& DeferredRuns::account_of(Key key) noexcept {
  if (key.runs.handler == RunFilter::all_users) return for_main_;
  return key.lane == Lane::request ? requests_ : follow_ups_;
}

bool DeferredRuns::is_full(Key key) noexcept {
  Account& account = account_of(key);
  if (&account != &for_main_) return account.allowance.is_spent(account.bytes);
  // The main thread passes on to the other accounts what it cannot start either.
  return account.bytes >= account.allowance.first() ||
         requests_.allowance.is_spent(requests_.bytes);
}

void DeferredRuns::take_whole_if_room(IntrusiveQueue<Batch>& into) noexcept {
  if (!requests_.may_have_whole_batches || requests_.allowance.is_spent(requests_.bytes)) return;
  requests_.may_have_whole_batches = false;
  for (auto& [key, queue] : queues_) {
    if (&account_of(key) != &requests_) continue;
    for (const Entry& entry : queue) {
      if (!is_whole(entry)) continue;
      requests_.bytes -= memory_of(entry);
      into.push_back(*entry.batch);
    }
    std::erase_if(queue, is_whole);
  }
  std::erase_if(queues_, [](const auto& each) { return each.second.empty(); });
  empty_.store(queues_.empty(), std::memory_order_relaxed);
}

std::deque<DeferredRuns::Entry>& DeferredRuns::queue_for(Key key, const Entry& entry) {
  Account& account = account_of(key);
  account.bytes += memory_of(entry);
  account.may_have_whole_batches |= is_whole(entry);
  empty_.store(false, std::memory_order_relaxed);
  return queues_[key];
}

void DeferredRuns::push_back(Key key, Entry entry) {
  std::deque<Entry>& queue = queue_for(key, entry);
  queue.push_back(std::move(entry));
}

void DeferredRuns::push_front(Key key, Entry entry) {
  std::deque<Entry>& queue = queue_for(key, entry);
  queue.push_front(std::move(entry));
}

bool DeferredRuns::has(const Admission& admission) const {
  return std::ranges::any_of(queues_,
                             [&](const auto& each) { return is_admitted(each.first, admission); });
}

std::optional<std::pair<DeferredRuns::Key, DeferredRuns::Entry>> DeferredRuns::pop(
    const Admission& admission) {
  // The kinds take turns.
  auto queue = queues_.upper_bound(last_taken_);
  for (std::size_t left = queues_.size(); left > 0; --left, ++queue) {
    if (queue == queues_.end()) queue = queues_.begin();
    if (!is_admitted(queue->first, admission)) continue;
    last_taken_ = queue->first;
    Entry entry = std::move(queue->second.front());
    queue->second.pop_front();
    if (queue->second.empty()) queues_.erase(queue);
    empty_.store(queues_.empty(), std::memory_order_relaxed);
    Account& account = account_of(last_taken_);
    account.bytes -= memory_of(entry);
    account.allowance.note_slow_progress(account.bytes);
    return std::pair(last_taken_, std::move(entry));
  }
  return std::nullopt;
}

}  // namespace lamellar::detail
