#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "lib/collectives/plan.hpp"

namespace lamellar::detail {

/// Segments that a sender may be ahead of its receiver: enough to overlap their copies, and few
/// enough to stay in the cache.
inline constexpr std::uint64_t segment_window = 3;

inline std::uint64_t count_segments(Slice slice, std::uint64_t segment) {
  return std::max<std::uint64_t>((slice.size() + segment - 1) / segment, 1);
}

inline Slice segment_of(Slice slice, std::uint64_t segment, std::uint64_t index) {
  return {std::min(slice.begin + index * segment, slice.end),
          std::min(slice.begin + (index + 1) * segment, slice.end)};
}

/// Moves take effect in the order in which they are added, but for receives that `also` joins.
class PlanBuilder {
 public:
  void send(Pe peer, Slice slice, Merge merge = Merge::replace, SendKind way = SendKind::carries) {
    send({peer, slice, merge, way});
  }

  /// Sets its tag.
  void send(SendRecv move) {
    if (plan_.empty() || !plan_.back().receives.empty()) plan_.emplace_back();
    move.tag = sent_[move.peer]++;
    plan_.back().sends.push_back(move);
  }

  void receive(Pe peer, Slice slice, Merge merge = Merge::replace,
               SendKind way = SendKind::carries) {
    end_round();
    also(peer, slice, merge, way);
  }

  /// No later receive takes effect before those so far.
  void end_round() {
    if (!plan_.empty() && !plan_.back().receives.empty()) plan_.emplace_back();
  }

  /// A receive that may come before those since the last send.
  void also(Pe peer, Slice slice, Merge merge = Merge::replace, SendKind way = SendKind::carries) {
    if (plan_.empty()) plan_.emplace_back();
    plan_.back().receives.push_back({peer, slice, merge, way, received_[peer]++});
  }

  /// Adds the moves of another plan, each as `change` gives it.
  void append(const Plan& other, FunctionRef<SendRecv(SendRecv)> change) {
    for (const Round& round : other) {
      end_round();
      for (const SendRecv& each : round.sends) send(change(each));
      for (const SendRecv& each : round.receives) {
        const SendRecv move = change(each);
        also(move.peer, move.slice, move.merge, move.way);
      }
    }
  }

  /// Streams `out` to one peer while `in` comes from another, in `steps` segments each. An empty
  /// segment is still a message, and keeps its sender's pace.
  void exchange(Pe to, Slice out, Pe from, Slice in, Merge merge, std::uint64_t segment,
                std::uint64_t steps) {
    for (std::uint64_t sent = 0, received = 0; received < steps; ++received) {
      for (; sent < std::min(received + segment_window, steps); ++sent)
        send(to, segment_of(out, segment, sent));
      receive(from, segment_of(in, segment, received), merge);
    }
  }

  /// The same with one peer, which combines if this member does.
  void exchange(Pe peer, Slice out, Slice in, Merge merge, const Bulk& bulk) {
    if (bulk.is_staged && bulk.is_staged(peer))
      return stage(peer, out, in, merge, bulk.staged_segment);
    const bool direct = bulk.copy_mode_to(peer) != DirectCopyMode::none;
    const std::uint64_t segment = bulk.segment * (direct ? Bulk::direct_segments : 1);
    const std::uint64_t steps = std::max(count_segments(out, segment), count_segments(in, segment));
    if (!direct) return exchange(peer, out, peer, in, merge, segment, steps);
    for (std::uint64_t step = 0; step < steps; ++step) {
      // Each loan says that the landing place is free again.
      if (lent_.insert(peer).second || merge != Merge::replace) {
        send(peer, {}, merge, SendKind::lends);
        receive(peer, {}, merge, SendKind::lends);
      }
      send(peer, segment_of(out, segment, step), merge, SendKind::put);
      receive(peer, segment_of(in, segment, step), merge, SendKind::put);
    }
  }

  Plan finish() {
    for (const Pe peer : swapped_) send(peer, {});
    for (const Pe peer : swapped_) also(peer, {});
    for (Round& round : plan_) {
      std::ranges::sort(round.receives, {},
                        [](const SendRecv& move) { return std::pair(move.peer, move.tag); });
    }
    return std::move(plan_);
  }

 private:
  void stage(Pe peer, Slice out, Slice in, Merge merge, std::uint64_t segment) {
    const std::uint64_t steps = std::max(count_segments(out, segment), count_segments(in, segment));
    for (std::uint64_t step = 0; step < steps; ++step) {
      send(peer, segment_of(out, segment, step), merge, SendKind::staged);
      receive(peer, segment_of(in, segment, step), merge, SendKind::staged);
      if (!swapped_.insert(peer).second) swapped_.erase(peer);
    }
  }

  Plan plan_;
  std::map<Pe, std::uint32_t> sent_;
  std::map<Pe, std::uint32_t> received_;
  std::set<Pe> lent_;
  std::set<Pe> swapped_;  // who hold this member's staging buffer, and must say when they are done
};

}  // namespace lamellar::detail
