// Broadcasts, scatters, gathers and all-to-alls of plain elements. The first plan spreads the sizes
// of the blocks, with the bytes of the small ones. Each member then makes its result, and the large
// blocks flow into it, by direct copies or in segments. So a member holds its input, its result and
// at most a few segments.
#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "lib/collectives/collectives.hpp"
#include "lib/collectives/sizes.hpp"

namespace lamellar::detail {
namespace {

bool is_all_gather(Call call) { return call == Call::all_gather || call == Call::all_gatherv; }

/// What the first plan carries of a block.
struct Summary {
  [[nodiscard]] bool is_whole() const noexcept { return bytes.size() == size; }

  void write(Writer& out) const {
    encode(out, size);
    encode(out, bytes);
  }
  void read(Reader& in) {
    decode_into(in, size);
    decode_into(in, bytes);
  }

  std::uint64_t size = 0;
  std::vector<std::byte> bytes;
};

class BlockExchange : public ValueState<void>, public Collective {
 public:
  BlockExchange(TeamState& team, const Signature& signature, Blocks blocks, Waiting waiting)
      : team_state_(team),
        signature_(signature),
        blocks_(std::move(blocks)),
        is_lent_(waiting == Waiting::at_once &&
                 (blocks_.is_private || !handlers_share_callers_data(team))) {}

  void write(Writer& out, Slice slice) const final {
    if (!is_streaming_) return write_summaries(out, slice);
    out.write(outgoing_[peer_of(slice)].data() + offset_of(slice), slice.size());
  }

  void merge(Reader& in, Slice slice, Merge /*merge*/) final {
    if (!is_streaming_) return read_summaries(in, slice);
    in.read(incoming_[peer_of(slice)].data() + offset_of(slice), slice.size());
  }

  // A large result may not fit on one member. And none may go on to change another's input.
  [[nodiscard]] bool may_fail_alone() const noexcept final { return largest_ != 0; }

  void finish(std::exception_ptr error) noexcept final {
    set_error(std::move(error));
    complete();
  }

 protected:
  /// `first` is null for the plan of the schedule.
  void start(const Plan* first, Plan own_plan = {}) {
    auto schedule = std::make_unique<CollectiveSchedule>(CollectiveSchedule{
        .first = std::move(own_plan), .second = [this](std::unique_ptr<DirectCopies>& direct) {
          is_streaming_ = true;
          const Plan large = plan_large_blocks(direct);
          // Once an address is out, a result that does not fit on another member would end the job.
          return direct ? after_handshake(rank_info_of(team_state_), large) : large;
        }});
    const Plan& plan = first != nullptr ? *first : schedule->first;
    team_state_.attribute<Collectives>().start(*this, signature_, Waiting::later, plan,
                                               std::move(schedule));
  }

  /// Of a given block, which is copied if it is large and not lent.
  Summary summarise(std::size_t index, std::size_t most_carried) {
    Bytes& block = blocks_.given[index];
    if (block.size() <= most_carried) return {block.size(), {block.begin(), block.end()}};
    if (!is_lent_) block = copies_.emplace_back(block.begin(), block.end());
    return {block.size(), {}};
  }

  void note(const Summary& summary) {
    if (!summary.is_whole()) largest_ = std::max(largest_, summary.size);
  }

  /// Makes the result from a summary of each member's block, and fills in what needs no message.
  void receive_from_all(FunctionRef<Summary&(Pe)> summary_of, Bytes own) {
    std::vector<std::uint64_t> sizes(team_state_.size);
    for (Pe rank = 0; rank < team_state_.size; ++rank) sizes[rank] = summary_of(rank).size;
    incoming_ = blocks_.allocate(sizes);
    for (Pe rank = 0; rank < team_state_.size; ++rank) {
      const Summary summary = std::move(summary_of(rank));
      if (!summary.is_whole() && rank != team_state_.my_rank) continue;
      std::ranges::copy(summary.is_whole() ? Bytes(summary.bytes) : own, incoming_[rank].begin());
      incoming_[rank] = {};
    }
  }

  /// For what is in `outgoing_` and `incoming_`, each by rank or empty.
  [[nodiscard]] Plan plan_streams(std::unique_ptr<DirectCopies>& direct) const {
    if (largest_ == 0) return {};
    const auto copy_mode = [this](Pe peer, std::uint64_t size) { return mode_for(peer, size); };
    const auto slice_of = [&](const auto& blocks, Pe peer) {
      const std::uint64_t size = blocks.empty() ? 0 : blocks[peer].size();
      const bool is_carried = copy_mode(peer, size) == DirectCopyMode::none;
      const std::uint64_t begin = is_carried ? std::uint64_t{peer} << Step::size_bits : 0;
      return Slice{begin, begin + size};
    };
    const bool is_on_grid = team_state_.attribute<Messenger>().channel().is_on_grid();
    Plan plan = plan_pairwise(rank_info_of(team_state_),
                              {[&](Pe peer) { return slice_of(outgoing_, peer); },
                               [&](Pe peer) { return slice_of(incoming_, peer); }, largest_,
                               copy_mode, is_on_grid ? bulk_bytes : 0},
                              segment_bytes);
    if (largest_ >= least_lent) {
      direct =
          std::make_unique<DirectCopies>(team_state_, DirectCopies::Memory{outgoing_, incoming_});
    }
    return plan;
  }

  TeamState& team_state_;
  const Signature signature_;
  Blocks blocks_;
  std::vector<Bytes> outgoing_;
  std::vector<std::span<std::byte>> incoming_;
  std::uint64_t largest_ = 0;  // of the blocks, between any members, that the first plan leaves

 private:
  virtual void write_summaries(Writer& out, Slice slice) const = 0;
  virtual void read_summaries(Reader& in, Slice slice) = 0;
  virtual Plan plan_large_blocks(std::unique_ptr<DirectCopies>& direct) = 0;

  /// On a host, a root and its peer are faster with a copy each than if one has the kernel copy.
  [[nodiscard]] DirectCopyMode mode_for(Pe peer, std::uint64_t size) const {
    if (size < least_lent) return DirectCopyMode::none;
    const DirectCopyMode mode =
        team_state_.attribute<Rma>().direct_copy_mode(team_state_.member(peer));
    const bool has_root = !is_all_to_all(signature_.call) && !is_all_gather(signature_.call);
    return mode == DirectCopyMode::copy && has_root ? DirectCopyMode::none : mode;
  }

  // A slice that a message of the second plan carries has the rank of its peer above its offset.
  static Pe peer_of(Slice slice) { return slice.begin >> Step::size_bits; }
  static std::uint64_t offset_of(Slice slice) { return slice.begin & Step::ones(Step::size_bits); }

  const bool is_lent_;
  bool is_streaming_ = false;
  std::vector<std::vector<std::byte>> copies_;
};

/// A broadcast or a scatter.
class FromRoot final : public BlockExchange {
 public:
  using BlockExchange::BlockExchange;

  void start() {
    if (team_state_.my_rank == signature_.root) summary_ = summarise(0, bulk_bytes);
    BlockExchange::start(&team_state_.attribute<Collectives>().doubling);
  }

  std::span<std::byte> lendable() noexcept override { return broadcast_; }

 private:
  void write_summaries(Writer& out, Slice /*slice*/) const override {
    if (summary_.size != 0) summary_.write(out);
  }
  void read_summaries(Reader& in, Slice /*slice*/) override {
    if (summary_.size == 0 && in.at != in.end) summary_.read(in);
  }

  /// The bytes of the root's block that a member gets.
  [[nodiscard]] Slice share_of(Pe rank) const {
    if (signature_.call == Call::broadcast) return {0, summary_.size};
    const Slice share = Slice::share(summary_.size / blocks_.element_size, team_state_.size, rank);
    return {share.begin * blocks_.element_size, share.end * blocks_.element_size};
  }

  Plan plan_large_blocks(std::unique_ptr<DirectCopies>& direct) override {
    const bool is_root = team_state_.my_rank == signature_.root;
    const Bytes all = summary_.is_whole() ? Bytes(summary_.bytes) : blocks_.given.front();
    const auto part_of_all = [&](Pe rank) {
      return all.subspan(share_of(rank).begin, share_of(rank).size());
    };
    if (!summary_.is_whole()) largest_ = share_of(0).size();
    const std::span<std::byte> result =
        blocks_.allocate(std::array{share_of(team_state_.my_rank).size()}).front();
    if (summary_.is_whole() || is_root)
      std::ranges::copy(part_of_all(team_state_.my_rank), result.begin());
    if (summary_.is_whole()) return {};
    if (signature_.call == Call::broadcast) {
      broadcast_ = result;
      outgoing_ = {result};
      incoming_ = {result};
      return plan_broadcast(
          rank_info_of(team_state_),
          with_direct_copies(bulk_of(result.size(), 1), team_state_, *this, direct),
          signature_.root);
    }
    if (is_root) {
      for (Pe rank = 0; rank < team_state_.size; ++rank) outgoing_.push_back(part_of_all(rank));
    } else {
      incoming_.resize(team_state_.size);
      incoming_[signature_.root] = result;
    }
    return plan_streams(direct);
  }

  Summary summary_;
  std::span<std::byte> broadcast_;
};

/// A gather, to the root or to all. Summaries are numbered from this member's rank, round the team.
class Gather final : public BlockExchange {
 public:
  using BlockExchange::BlockExchange;

  void start() {
    // Every member gets every summary, and holds it up to three times on its way.
    const std::size_t in_all =
        is_for_all() ? std::min<std::size_t>(
                           team_state_.attribute<Messenger>().channel().budget().transfers, 1 << 20)
                     : 4 * bulk_bytes;
    summaries_.resize(team_state_.size);
    summaries_.front() = summarise(0, std::max<std::size_t>(in_all / team_state_.size, 16));
    BlockExchange::start(nullptr, plan_all_gather(rank_info_of(team_state_)));
  }

 private:
  [[nodiscard]] bool is_for_all() const { return is_all_gather(signature_.call); }

  void write_summaries(Writer& out, Slice slice) const override {
    for (std::size_t i = slice.begin; i < slice.end; ++i) summaries_[i].write(out);
  }
  void read_summaries(Reader& in, Slice slice) override {
    for (std::size_t i = slice.begin; i < slice.end; ++i) summaries_[i].read(in);
  }

  Plan plan_large_blocks(std::unique_ptr<DirectCopies>& direct) override {
    for (const Summary& summary : summaries_) note(summary);
    if (!summaries_.front().is_whole()) {
      outgoing_.assign(team_state_.size, is_for_all() ? blocks_.given.front() : Bytes());
      outgoing_[signature_.root] = blocks_.given.front();
    }
    if (is_for_all() || team_state_.my_rank == signature_.root) {
      receive_from_all(
          [this](Pe rank) -> Summary& {
            return summaries_[(rank + team_state_.size - team_state_.my_rank) % team_state_.size];
          },
          blocks_.given.front());
    }
    return plan_streams(direct);
  }

  std::vector<Summary> summaries_;
};

/// Summaries are numbered as `plan_all_to_all` says. Each message also has the largest size that
/// its sender knows of.
class AllToAllBlocks final : public BlockExchange {
 public:
  using BlockExchange::BlockExchange;

  void start() {
    outgoing_.resize(team_state_.size);
    for (std::size_t ahead = 0; ahead < team_state_.size; ++ahead) {
      const Pe rank = (team_state_.my_rank + ahead) % team_state_.size;
      const Summary& summary = summaries_.emplace_back(summarise(rank, direct_bytes - 1));
      note(summary);
      if (!summary.is_whole()) outgoing_[rank] = blocks_.given[rank];
    }
    BlockExchange::start(nullptr, plan_all_to_all(rank_info_of(team_state_)));
  }

 private:
  void write_summaries(Writer& out, Slice slice) const override {
    encode(out, largest_);
    for (std::size_t i = slice.begin; i < slice.end; i = (i + 1) | slice.begin)
      summaries_[i].write(out);
  }
  void read_summaries(Reader& in, Slice slice) override {
    largest_ = std::max(largest_, decode<std::uint64_t>(in));
    for (std::size_t i = slice.begin; i < slice.end; i = (i + 1) | slice.begin)
      summaries_[i].read(in);
  }

  Plan plan_large_blocks(std::unique_ptr<DirectCopies>& direct) override {
    receive_from_all(
        [this](Pe rank) -> Summary& {
          return summaries_[(team_state_.my_rank + team_state_.size - rank) % team_state_.size];
        },
        outgoing_[team_state_.my_rank]);
    return plan_streams(direct);
  }

  std::vector<Summary> summaries_;
};

template <class Kind>
Future<void> start_blocks_as(TeamState& team, const Signature& signature, Blocks blocks,
                             Waiting waiting) {
  std::unique_ptr<Kind> exchange;
  try {
    exchange = std::make_unique<Kind>(team, signature, std::move(blocks), waiting);
    exchange->start();
  } catch (...) {
    fail_call(team, signature);
    throw;
  }
  return Future<void>(exchange.release());
}

}  // namespace

Future<void> start_block_exchange(TeamState& team, const Signature& signature, Blocks blocks,
                                  Waiting waiting) {
  check_call(team, signature);
  const Call call = signature.call;
  const auto start = call == Call::broadcast || call == Call::scatter ? start_blocks_as<FromRoot>
                     : is_all_to_all(call) ? start_blocks_as<AllToAllBlocks>
                                           : start_blocks_as<Gather>;
  return start(team, signature, std::move(blocks), waiting);
}

}  // namespace lamellar::detail
