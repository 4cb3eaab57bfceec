#include "lib/io/dealer.hpp"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include <lamellar/detail/objects/creation.hpp>
#include <lamellar/sync.hpp>
#include <lamellar/task.hpp>
#include <lamellar/team.hpp>

namespace lamellar::detail {
namespace {

struct DealerPart : Object {
  Mutex mutex;
  ConditionVariable changed;
  std::deque<Pe> rooms;  // a helper for each chunk that it could take
  std::deque<std::pair<Pe, DealtChunk>> inbox;
  std::optional<std::size_t> all_chunks;
  std::optional<TextPosition> first_fault;
  bool has_spread_fault = false;
};

template <class Change>
auto with_dealer_part(const Handle& shared, Change change) {
  auto& part = part_of<DealerPart>(shared);
  const std::scoped_lock lock(part.mutex);
  part.changed.notify_all();
  return change(part);
}

struct DeliverChunk : RuntimeHandler {
  void operator()(const Handle& shared, Pe dealer, DealtChunk chunk) const {
    with_dealer_part(shared,
                     [&](DealerPart& part) { part.inbox.emplace_back(dealer, std::move(chunk)); });
  }
};

struct FreeRoom : RuntimeHandler {
  void operator()(const Handle& shared, Pe helper) const {
    with_dealer_part(shared, [&](DealerPart& part) { part.rooms.push_back(helper); });
  }
};

struct EndDealing : RuntimeHandler {
  void operator()(const Handle& shared, std::size_t chunks) const {
    with_dealer_part(shared, [&](DealerPart& part) { part.all_chunks = chunks; });
  }
};

struct NoteFault : RuntimeHandler {
  void operator()(const Handle& shared, TextPosition position) const {
    with_dealer_part(shared, [&](DealerPart& part) {
      part.first_fault = std::min(position, part.first_fault.value_or(position));
    });
  }
};

/// Runs on the first member, and spreads one fault only: all may have met one.
struct SpreadFault : RuntimeHandler {
  void operator()(const Handle& shared, TextPosition position) const {
    if (with_dealer_part(
            shared, [](DealerPart& part) { return std::exchange(part.has_spread_fault, true); }))
      return;
    Team(part_of<DealerPart>(shared).team_state()).post_all(NoteFault{}, shared, position);
  }
};

}  // namespace

Dealer::Dealer(TeamState& team, Call call, const std::vector<Pe>& helpers)
    : team_(team), shared_(create_object(team, {.call = call}, [&] {
        auto part = std::make_unique<DealerPart>();
        for (int chunk = 0; chunk < 2; ++chunk)
          part->rooms.insert(part->rooms.end(), helpers.begin(), helpers.end());
        return part;
      })) {
  for (const Pe helper : helpers) dealt_.emplace_back(helper, 0);
}

std::optional<Pe> Dealer::take_room() {
  if (dealt_.empty()) return std::nullopt;
  yield();
  return with_dealer_part(shared_, [](DealerPart& part) -> std::optional<Pe> {
    if (part.rooms.empty()) return std::nullopt;
    const Pe helper = part.rooms.front();
    part.rooms.pop_front();
    return helper;
  });
}

void Dealer::deal(Pe helper, const DealtChunk& chunk) {
  Team(team_).post(helper, DeliverChunk{}, shared_, team_.my_rank, chunk);
  ++std::ranges::lower_bound(dealt_, std::pair(helper, std::size_t{0}))->second;
  yield();
}

void Dealer::end_dealing() {
  for (const auto& [helper, chunks] : dealt_)
    Team(team_).post(helper, EndDealing{}, shared_, chunks);
}

std::optional<DealtChunk> Dealer::receive() {
  if (last_dealer_) {
    Team(team_).post(*last_dealer_, FreeRoom{}, shared_, team_.my_rank);
    yield();
  }
  auto& part = part_of<DealerPart>(shared_);
  std::unique_lock lock(part.mutex);
  part.changed.wait(lock, [&] { return !part.inbox.empty() || part.all_chunks == received_; });
  if (part.inbox.empty()) return std::nullopt;
  auto [dealer, chunk] = std::move(part.inbox.front());
  part.inbox.pop_front();
  last_dealer_ = dealer;
  ++received_;
  return std::move(chunk);
}

void Dealer::announce_fault(TextPosition position) {
  NoteFault{}(shared_, position);
  if (last_dealer_) Team(team_).post(*last_dealer_, NoteFault{}, shared_, position);
  Team(team_).post(0, SpreadFault{}, shared_, position);
}

bool Dealer::is_after_fault(TextPosition position) const {
  return with_dealer_part(shared_, [&](const DealerPart& part) {
    return part.first_fault && position > *part.first_fault;
  });
}

}  // namespace lamellar::detail
