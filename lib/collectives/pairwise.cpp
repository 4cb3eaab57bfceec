#include <algorithm>
#include <vector>

#include "lib/collectives/plan_builder.hpp"

namespace lamellar::detail {
namespace {

/// The segments that a receiver asks for at once.
constexpr std::uint64_t segments_per_chunk = 4;

/// One transfer, as either end sees it. In round 0 the receiver asks for the first chunk. Chunk `n`
/// moves in round `n + 1`, in which the next is asked for. After the last, the receiver says that
/// it has all, or a sender that receives nothing could run ahead to its next peers.
struct Stream {
  Stream(Pe peer, Slice bytes, std::uint64_t segment, std::uint64_t most_routed)
      : peer(peer),
        bytes(bytes),
        segment(segment),
        segments(count_segments(bytes, segment)),
        chunks((segments + segments_per_chunk - 1) / segments_per_chunk),
        is_routed(bytes.size() <= most_routed) {}

  [[nodiscard]] std::uint64_t rounds() const { return chunks + 2; }
  [[nodiscard]] bool has_signal(std::uint64_t round) const {
    return round < chunks || round == chunks + 1;
  }

  template <class Visit>
  void for_each_segment(std::uint64_t round, Visit visit) const {
    if (round == 0) return;
    const std::uint64_t end = std::min(round * segments_per_chunk, segments);
    for (std::uint64_t i = (round - 1) * segments_per_chunk; i < end; ++i)
      visit(segment_of(bytes, segment, i));
  }

  Pe peer;
  Slice bytes;
  std::uint64_t segment;
  std::uint64_t segments;
  std::uint64_t chunks;
  bool is_routed;
};

// Both ends put a round's data before its signals, and so number their messages alike.
void add_round(PlanBuilder& plan, const std::vector<Stream>& out, const std::vector<Stream>& in,
               std::uint64_t round) {
  for (const Stream& stream : out) {
    stream.for_each_segment(
        round, [&](Slice slice) { plan.send_routed(stream.peer, slice, stream.is_routed); });
  }
  for (const Stream& stream : in) {
    if (stream.has_signal(round)) plan.send_routed(stream.peer, {}, stream.is_routed);
  }
  for (const Stream& stream : in)
    stream.for_each_segment(round, [&](Slice slice) { plan.also(stream.peer, slice); });
  for (const Stream& stream : out) {
    if (stream.has_signal(round)) plan.also(stream.peer, {});
  }
}

}  // namespace

Plan plan_pairwise(RankInfo member, const Transfers& transfers, std::uint64_t segment) {
  const auto [rank, size, hierarchy] = member;
  const std::uint64_t at_once = std::max<std::uint64_t>(
      segments_per_chunk * segment / std::max<std::uint64_t>(transfers.largest, 1), 1);
  PlanBuilder plan;
  for (std::size_t first = 1; first < size; first += at_once) {
    std::vector<Stream> out;
    std::vector<Stream> in;
    std::uint64_t rounds = 0;
    const auto add = [&](std::vector<Stream>& streams, Pe peer, FunctionRef<Slice(Pe)> bytes_of) {
      if (const Slice bytes = bytes_of(peer); bytes.size() != 0) {
        rounds = std::max(
            rounds, streams.emplace_back(peer, bytes, segment, transfers.most_routed).rounds());
      }
    };
    for (std::size_t by = first; by < std::min<std::uint64_t>(first + at_once, size); ++by) {
      add(out, (rank + by) % size, transfers.to);
      add(in, (rank + size - by) % size, transfers.from);
    }
    for (std::uint64_t round = 0; round < rounds; ++round) add_round(plan, out, in, round);
  }
  return plan.finish();
}

}  // namespace lamellar::detail
