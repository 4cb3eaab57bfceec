// Chooses the plans of each collective by its size.
#include <algorithm>
#include <utility>

#include "lib/collectives/sizes.hpp"
#include "lib/collectives/spin.hpp"

namespace lamellar::detail {
namespace {

bool is_scan(Call call) { return call == Call::inclusive_scan || call == Call::exclusive_scan; }

Plan plan_elements(RankInfo member, const Signature& signature, const Bulk& bulk) {
  switch (signature.call) {
    case Call::inclusive_scan:
    case Call::exclusive_scan:
      return plan_scan(member, bulk, signature.call == Call::exclusive_scan);
    case Call::broadcast_in_place:
      return plan_broadcast(member, bulk, signature.root);
    case Call::reduce:
      return plan_halving(member, bulk, {Wanted::By::root, signature.root});
    case Call::reduce_scatter:
      return plan_halving(member, bulk, {Wanted::By::shares});
    default:
      return plan_halving(member, bulk, {});
  }
}

/// False for an entry that holds an object which some member may not get.
bool may_be_forwarded(const Packed& entry, const TeamState& team) {
  return std::ranges::all_of(entry.objects, [&team](const Handle& object) {
    return object_of(object)->may_go_to_all_of(team);
  });
}

/// A collective that moves whole values, and has up to one entry for each member.
class Exchange : public ValueState<std::vector<Packed>>, public Collective {
 public:
  using Unpack = std::function<void(std::vector<Packed>)>;

  Exchange(TeamState& team, const Signature& signature, Unpack unpack)
      : team_state_(team), signature_(signature), unpack_(std::move(unpack)) {}

  [[nodiscard]] bool may_fail_alone() const noexcept final { return unpack_ != nullptr; }

  void conclude() final {
    arrange();
    unpack_(std::exchange(entries_, {}));
  }

  void finish(std::exception_ptr error) noexcept final {
    if (!error && !unpack_) arrange();
    value.emplace(std::move(entries_));
    set_error(std::move(error));
    complete();
  }

 protected:
  /// `first` is null for the schedule's own.
  void start(const Plan* first, CollectiveSchedule schedule) {
    auto owned = std::make_unique<CollectiveSchedule>(std::move(schedule));
    const Plan& plan = first != nullptr ? *first : owned->first;
    team_state_.attribute<Collectives>().start(*this, signature_, Waiting::later, plan,
                                               std::move(owned));
  }

  TeamState& team_state_;
  const Signature signature_;
  std::vector<Packed> entries_;

 private:
  /// Leaves the entries as the caller is to get them.
  virtual void arrange() noexcept {}

  const Unpack unpack_;
};

/// Gathers and scatters. Entries are numbered from this member's rank, round the team. With a root,
/// the opening handshake tells all whether any entry must not be forwarded.
class Gathering final : public Exchange {
 public:
  using Exchange::Exchange;

  void start(std::vector<Packed> given) {
    const RankInfo member = rank_info_of(team_state_);
    entries_ = std::move(given);
    if (entries_.size() > 1) std::ranges::rotate(entries_, at(member.rank));
    if (is_for_all()) return Exchange::start(nullptr, {.first = plan_all_gather(member)});
    is_opening_ = true;
    forwards_ = std::ranges::all_of(
        entries_, [this](const Packed& entry) { return may_be_forwarded(entry, team_state_); });
    const auto plan = signature_.call == Call::scatter ? plan_scatter : plan_gather;
    const auto plan_tree = [=, this](auto& /*direct*/) {
      is_opening_ = false;
      return plan(member, signature_.root, forwards_ ? TreeShape::binomial : TreeShape::linear);
    };
    Exchange::start(&team_state_.attribute<Collectives>().doubling, {.second = plan_tree});
  }

  void write(Writer& out, Slice slice) const override {
    if (is_opening_) return encode(out, forwards_);
    for (std::size_t i = slice.begin; i < slice.end; ++i) encode(out, entries_[i]);
  }

  void merge(Reader& in, Slice slice, Merge /*merge*/) override {
    if (is_opening_) {
      forwards_ = decode<bool>(in) && forwards_;
      return;
    }
    entries_.resize(std::max<std::size_t>(entries_.size(), slice.end));
    for (std::size_t i = slice.begin; i < slice.end; ++i) entries_[i] = decode<Packed>(in);
  }

 private:
  [[nodiscard]] bool is_for_all() const {
    return signature_.call == Call::all_gather || signature_.call == Call::all_gatherv ||
           signature_.call == Call::split;
  }
  std::vector<Packed>::iterator at(std::size_t index) {
    return entries_.begin() + static_cast<std::ptrdiff_t>(index);
  }

  void arrange() noexcept override {
    if (signature_.call == Call::scatter) {
      entries_.resize(1);
    } else if (is_for_all() || team_state_.my_rank == signature_.root) {
      std::ranges::rotate(entries_, at(team_state_.size - team_state_.my_rank));
    } else {
      entries_.clear();
    }
  }

  bool is_opening_ = false;
  bool forwards_ = true;
};

/// The opening handshake spreads the value's size and handles, and also the bytes of a small value.
/// The bytes of a large one then flow down a tree, in messages: decoding frees them and may throw,
/// so they cannot be lent.
class Broadcast final : public Exchange {
 public:
  using Exchange::Exchange;

  void start(std::vector<Packed> given) {
    entries_ = std::move(given);
    Exchange::start(&team_state_.attribute<Collectives>().doubling,
                    {.second = [this](auto& /*direct*/) {
                      streaming_ = true;
                      if (!is_bulk()) return Plan();
                      return plan_broadcast(rank_info_of(team_state_), bulk_of(bytes().size(), 1),
                                            signature_.root);
                    }});
  }

  void write(Writer& out, Slice slice) const override {
    if (streaming_) return out.write(&bytes()[slice.begin], slice.size());
    if (entries_.empty()) return;
    encode(out, entries_.front().objects);
    encode(out, bytes().size());
    if (!is_bulk()) out.write(bytes().data(), bytes().size());
  }

  void merge(Reader& in, Slice slice, Merge /*merge*/) override {
    if (streaming_) return in.read(&entries_.front().bytes[slice.begin], slice.size());
    if (!entries_.empty() || in.at == in.end) return;
    Packed& entry = entries_.emplace_back();
    decode_into(in, entry.objects);
    entry.bytes.resize(decode<std::size_t>(in));
    if (!is_bulk()) in.read(entry.bytes.data(), entry.bytes.size());
  }

 private:
  [[nodiscard]] const std::vector<std::byte>& bytes() const { return entries_.front().bytes; }
  [[nodiscard]] bool is_bulk() const { return bytes().size() >= bulk_bytes; }

  bool streaming_ = false;
};

/// Small entries are forwarded in log P steps. One that is large or must not be forwarded leaves a
/// gap among them, which tells its receiver to expect it straight from its sender. So no member
/// needs to know the others' sizes.
class AllToAll final : public Exchange {
 public:
  using Exchange::Exchange;

  void start(std::vector<Packed> given) {
    entries_ = std::move(given);
    for (std::size_t ahead = 0; ahead < team_state_.size; ++ahead) {
      const Pe rank = (team_state_.my_rank + ahead) % team_state_.size;
      const Packed& entry = entries_[rank];
      if (ahead != 0 &&
          (entry.bytes.size() >= direct_bytes || !may_be_forwarded(entry, team_state_))) {
        receivers_.push_back(rank);
        forwarded_.emplace_back();
      } else {
        forwarded_.emplace_back(std::move(entries_[rank]));
      }
    }
    Exchange::start(nullptr, {.first = plan_all_to_all(rank_info_of(team_state_)),
                              .second = [this](auto& /*direct*/) { return plan_rest(); }});
  }

  void write(Writer& out, Slice slice) const override {
    if (forwarded_.empty()) return encode(out, large_[slice.begin]);
    for (std::size_t i = slice.begin; i < slice.end; i = (i + 1) | slice.begin)
      encode(out, forwarded_[i]);
  }

  void merge(Reader& in, Slice slice, Merge /*merge*/) override {
    if (forwarded_.empty()) return decode_into(in, entries_[slice.begin]);
    for (std::size_t i = slice.begin; i < slice.end; i = (i + 1) | slice.begin)
      decode_into(in, forwarded_[i]);
  }

 private:
  Plan plan_rest() {
    large_ = std::exchange(entries_, std::vector<Packed>(team_state_.size));
    std::vector<Pe> senders;
    Pe rank = team_state_.my_rank;
    for (std::optional<Packed>& entry : std::exchange(forwarded_, {})) {
      if (entry) {
        entries_[rank] = std::move(*entry);
      } else {
        senders.push_back(rank);
      }
      rank = (rank + team_state_.size - 1) % team_state_.size;
    }
    return plan_direct(receivers_, senders);
  }

  std::vector<std::optional<Packed>> forwarded_;
  std::vector<Packed> large_;  // by receiver
  std::vector<Pe> receivers_;
};

template <class Kind>
Future<std::vector<Packed>> start_as(TeamState& team, const Signature& signature,
                                     std::vector<Packed> given, Exchange::Unpack unpack) {
  auto exchange = std::make_unique<Kind>(team, signature, std::move(unpack));
  exchange->start(std::move(given));
  return Future<std::vector<Packed>>(exchange.release());
}

/// False if the reduction has yet to start. Only a few numbers are sure to go through the
/// fastboxes.
bool spin_reduction(TeamState& team, Collective& collective, const Signature& signature) noexcept {
  auto& collectives = team.attribute<Collectives>();
  Worker* const worker = Worker::current();
  const Bytes value = collective.lendable();
  if (!collectives.may_spin(worker) || value.empty() || value.size() > most_plain_value)
    return false;
  team.attribute<Messenger>().flush(*worker);  // as any wait does
  const auto merge = [&collective, value](const SendRecv& move, Bytes other) {
    // Two types of different sizes may have the same summary.
    if (other.size() != value.size()) return other.empty();
    Reader in(other);
    collective.is_with_caller = true;
    collective.merge(in, move.slice, move.merge);
    collective.is_with_caller = false;
    return true;
  };
  const auto [state, number] =
      collectives.spin(*worker, signature, collectives.spun_doubling, value, merge);
  if (state == Collectives::Spun::stopped) collectives.resume(collective, number);
  if (state == Collectives::Spun::ended) collective.finish(nullptr);
  return state != Collectives::Spun::refused;
}

}  // namespace

void start_elementwise(TeamState& team, Collective& collective, const Signature& signature,
                       std::size_t element_size, Waiting waiting) noexcept {
  auto& collectives = team.attribute<Collectives>();
  const bool reduces = signature.call != Call::broadcast_in_place && !is_scan(signature.call);
  if (reduces && (signature.size * element_size < bulk_bytes || signature.size < team.size)) {
    if (waiting == Waiting::later || !spin_reduction(team, collective, signature))
      collectives.start(collective, signature, waiting, collectives.doubling);
    return;
  }
  auto schedule = std::make_unique<CollectiveSchedule>();
  // The plan is made early, so that all throw if one has no room for its staging buffers.
  schedule->prepare = [&team, &collective, signature, element_size](CollectiveSchedule& own) {
    Bulk bulk = bulk_of(signature.size, element_size);
    if (!is_scan(signature.call)) bulk = with_direct_copies(bulk, team, collective, own.direct);
    Plan plan = plan_elements(rank_info_of(team), signature, bulk);
    if (own.direct) own.direct->reserve(plan);
    own.second = [plan = std::move(plan)](auto& /*direct*/) mutable { return std::move(plan); };
  };
  collectives.start(collective, signature, waiting, collectives.handshake, std::move(schedule));
}

Future<std::vector<Packed>> start_exchange(TeamState& team, const Signature& signature,
                                           std::vector<Packed> given,
                                           std::function<void(std::vector<Packed>)> unpack) {
  check_call(team, signature);
  if (signature.call == Call::broadcast)
    return start_as<Broadcast>(team, signature, std::move(given), std::move(unpack));
  if (!is_all_to_all(signature.call))
    return start_as<Gathering>(team, signature, std::move(given), std::move(unpack));
  return start_as<AllToAll>(team, signature, std::move(given), std::move(unpack));
}

}  // namespace lamellar::detail
