#include <algorithm>
#include <vector>

#include "lib/collectives/plan_builder.hpp"

namespace lamellar::detail {
namespace {

/// The segments that a receiver asks for at once.
constexpr std::uint64_t segments_per_chunk = 4;

SendKind way_of(DirectCopyMode mode) {
  if (mode == DirectCopyMode::none) return SendKind::carries;
  return mode == DirectCopyMode::copy ? SendKind::get : SendKind::put;
}

/// One transfer, as either end sees it. In round 0 the receiver asks for the first chunk, and the
/// end that a put or a get will reach gives its address. Chunk `n` moves in round `n + 1`, in which
/// the next is asked for. After the last, the receiver says that it has all, or a sender that
/// receives nothing could run ahead to its next peers.
class Stream {
 public:
  using Visit = FunctionRef<void(const SendRecv&)>;

  Stream(Pe peer, Slice bytes, std::uint64_t segment, const Transfers& transfers)
      : peer_(peer),
        bytes_(bytes),
        way_(way_of(transfers.copy_mode(peer, bytes.size()))),
        is_routed_(way_ == SendKind::carries && bytes.size() <= transfers.most_routed),
        segment_(segment * (way_ == SendKind::carries ? 1 : Bulk::direct_segments)),
        segments_(count_segments(bytes, segment_)),
        chunks_((segments_ + segments_per_chunk - 1) / segments_per_chunk) {}

  [[nodiscard]] std::uint64_t rounds() const { return chunks_ + 2; }

  /// The sender's moves.
  void for_each_segment(std::uint64_t round, Visit visit) const {
    if (round == 0) {
      if (way_ == SendKind::get) visit(move({}, SendKind::lends));
      return;
    }
    const std::uint64_t end = std::min(round * segments_per_chunk, segments_);
    for (std::uint64_t i = (round - 1) * segments_per_chunk; i < end; ++i)
      visit(move(segment_of(bytes_, segment_, i), way_));
  }

  /// The receiver's, of which there is at most one.
  void for_each_signal(std::uint64_t round, Visit visit) const {
    if (round < chunks_ || round == chunks_ + 1)
      visit(move({}, way_ == SendKind::put && round == 0 ? SendKind::lends : SendKind::carries));
  }

 private:
  [[nodiscard]] SendRecv move(Slice slice, SendKind way) const {
    return {.peer = peer_, .slice = slice, .way = way, .is_routed = is_routed_};
  }

  Pe peer_;
  Slice bytes_;
  SendKind way_;
  bool is_routed_;
  std::uint64_t segment_;
  std::uint64_t segments_;
  std::uint64_t chunks_;
};

// Both ends put a round's data before its signals, and so number their messages alike.
void add_round(PlanBuilder& plan, const std::vector<Stream>& out, const std::vector<Stream>& in,
               std::uint64_t round) {
  const auto send = [&](const SendRecv& move) { plan.send(move); };
  const auto receive = [&](const SendRecv& move) {
    plan.also(move.peer, move.slice, move.merge, move.way);
  };
  if (round == 1) plan.end_round();  // a get needs its address
  for (const Stream& stream : out) stream.for_each_segment(round, send);
  for (const Stream& stream : in) stream.for_each_signal(round, send);
  for (const Stream& stream : in) stream.for_each_segment(round, receive);
  for (const Stream& stream : out) stream.for_each_signal(round, receive);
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
      if (const Slice bytes = bytes_of(peer); bytes.size() != 0)
        rounds = std::max(rounds, streams.emplace_back(peer, bytes, segment, transfers).rounds());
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
