#include "lib/link/forwarder.hpp"

#include <algorithm>
#include <utility>

#include "lib/link/parcel.hpp"

namespace lamellar::detail {
namespace {

/// Other threads' polls may bring in bundles as fast as one forwards them.
constexpr int most_in_turn = 64;

/// Others are copied sooner than the lock is taken again. Nothing waits for a control bundle at
/// shutdown, so none may be left half done.
bool is_large(const Batch& bundle) noexcept {
  return bundle.bytes.size() > max_command_payload && bundle.lane != Lane::control;
}

}  // namespace

Forwarder::Forwarder(const Grid& grid, Pe my_pe, const Budget& budget, CommandQueue& queue,
                     BufferPool& pool)
    : grid_(grid),
      my_pe_(my_pe),
      budget_(budget),
      queue_(queue),
      pool_(pool),
      buffer_size_(buffer_size_for(budget.forwarding / 2, grid.served_by(my_pe).size())),
      requests_{Lane::request, {}, Allowance(budget.forwarding / 4)},
      follow_ups_{Lane::follow_up, {}, Allowance(budget.forwarding / 4)} {}

void Forwarder::send_control(Pe pe, Bytes batch) {
  Parcel parcel{grid_.next_hop(pe, my_pe_), batch};
  reserve(parcel, {Lane::control, Hop::first});
  copy(parcel, pe);
  commit(parcel);
}

bool Forwarder::forward(Unlocked unlocked) {
  bool any = false;
  for (Backlog* backlog : {&follow_ups_, &requests_}) {
    if (backlog->overdraft != 0) review_overdraft(*backlog);
    for (int turn = 0; turn < most_in_turn && !backlog->bundles.empty(); ++turn) {
      Batch* const bundle = unblock(*backlog);
      if (bundle == nullptr) break;
      any = true;
      take_apart(*bundle, {}, unlocked);
    }
  }
  for (int turn = 0; turn < most_in_turn && !queue_.to_forward().empty(); ++turn) {
    any = true;
    Batch& bundle = *queue_.to_forward().pop_front();
    // Each parcel's header is a cache miss, and leads to the next.
    std::vector<Parcel> parcels;
    if (is_large(bundle)) unlocked([&] { parcels = parcels_of(bundle); });
    if (const std::optional<Pe> pe = congested_destination(bundle)) {
      (bundle.lane == Lane::request ? requests_ : follow_ups_).bundles.push_back({&bundle, *pe});
    } else {
      take_apart(bundle, std::move(parcels), unlocked);
    }
  }
  const bool is_blocked = !requests_.bundles.empty() || !follow_ups_.bundles.empty();
  if (is_blocked != has_blocked_bundles())
    has_blocked_.store(is_blocked, std::memory_order_relaxed);
  return any;
}

bool Forwarder::is_congested(Pe pe, Lane lane) const noexcept {
  const VirtualChannel second{lane, Hop::second};
  // One that keeps up is never congested, however much waits for others.
  return queue_.queued_bytes(pe, second) > budget_.per_peer / 2 ||
         (queue_.held_bytes(second) > budget_.forwarding && queue_.is_behind(pe, second));
}

std::optional<Pe> Forwarder::congested_destination(const Batch& bundle) const {
  std::optional<Pe> found;
  if (bundle.lane == Lane::control) return found;
  for_each_parcel(bundle.bytes, [&](Pe pe, Bytes /*runs*/) {
    if (!found && is_congested(pe, bundle.lane)) found = pe;
  });
  return found;
}

void Forwarder::review_overdraft(Backlog& backlog) {
  std::erase_if(backlog.overdrawn, [&](Pe pe) { return !is_congested(pe, backlog.lane); });
  if (backlog.overdrawn.empty()) backlog.allowance.note_progress(backlog.overdraft = 0);
}

/// Takes out the first that may go on, if there is one.
Batch* Forwarder::unblock(Backlog& backlog) {
  for (auto blocked = backlog.bundles.begin(); blocked != backlog.bundles.end(); ++blocked) {
    Batch& bundle = *blocked->bundle;
    const std::optional<Pe> by =
        is_congested(blocked->by, bundle.lane) ? blocked->by : congested_destination(bundle);
    if (by) {
      blocked->by = *by;
      if (backlog.allowance.is_spent(backlog.overdraft)) continue;
      backlog.overdraft += bundle.bytes.size();
      backlog.overdrawn.insert(*by);
    }
    backlog.bundles.erase(blocked);
    return &bundle;
  }
  return nullptr;
}

std::vector<Forwarder::Parcel> Forwarder::parcels_of(const Batch& bundle) {
  std::vector<Parcel> parcels;
  for_each_parcel(bundle.bytes, [&](Pe pe, Bytes runs) { parcels.push_back({pe, runs}); });
  return parcels;
}

/// `parcels` is empty unless they have been listed.
void Forwarder::take_apart(Batch& bundle, std::vector<Parcel> parcels, Unlocked unlocked) {
  queue_.started(bundle);
  if (parcels.empty()) parcels = parcels_of(bundle);
  for (Parcel& parcel : parcels) {
    if (bundle.source != my_pe_ && parcel.destination != my_pe_)
      forwarded_bytes_ += sizeof(RunHeader) + parcel.runs.size();
    reserve(parcel, {bundle.lane, Hop::second});
  }
  const auto copy_all = [&] {
    for (const Parcel& parcel : parcels) copy(parcel, bundle.source);
  };
  is_large(bundle) ? unlocked(copy_all) : copy_all();
  for (const Parcel& parcel : parcels) commit(parcel);
  queue_.consumed(bundle);
  queue_.recycle(bundle);
}

void Forwarder::reserve(Parcel& parcel, VirtualChannel channel) {
  const std::size_t size = sizeof(RunHeader) + parcel.runs.size();
  const auto [entry, is_new] =
      open_.try_emplace(parcel.destination * VirtualChannel::count + channel.index());
  Bundles::iterator& bundle = entry->second;
  if (is_new || bundle->size + size > bundle->buffer->capacity()) {
    if (!is_new) close(bundle);
    const std::size_t usual = channel.lane == Lane::control ? max_command_payload : buffer_size_;
    bundle = bundles_.insert(
        bundles_.end(), {parcel.destination, channel, pool_.take(std::max(usual, size)), 0, {}});
    has_open_.store(true, std::memory_order_relaxed);
  }
  parcel.into = bundle;
  parcel.room = bundle->buffer->data() + bundle->size;
  bundle->size += size;
  ++bundle->writers;
}

void Forwarder::copy(const Parcel& parcel, Pe named) noexcept {
  std::byte* at = parcel.room;
  write_fixed(at, parcel_header(named, parcel.runs.size()));
  std::ranges::copy(parcel.runs, at);
}

void Forwarder::commit(const Parcel& parcel) {
  --parcel.into->writers;
  if (parcel.into->is_closed) close(parcel.into);
}

/// Sends it, at once if it has no writers.
void Forwarder::close(Bundles::iterator bundle) {
  bundle->is_closed = true;
  if (bundle->writers != 0) return;
  if (queue_.prefers_copy(bundle->channel.lane, bundle->size, *bundle->buffer)) {
    queue_.send_copy(bundle->pe, bundle->channel, {bundle->buffer->data(), bundle->size});
    pool_.give_back(std::move(bundle->buffer));
  } else {
    queue_.send_buffer(bundle->pe, bundle->channel, std::move(bundle->buffer), bundle->size);
  }
  bundles_.erase(bundle);
}

void Forwarder::ship_if(FunctionRef<bool(OpenBundle&)> is_due) {
  for (auto entry = open_.begin(); entry != open_.end();) {
    OpenBundle& bundle = *entry->second;
    if (is_due(bundle) && queue_.has_free_slot(bundle.pe, bundle.channel)) {
      close(entry->second);
      entry = open_.erase(entry);
    } else {
      ++entry;
    }
  }
  has_open_.store(!open_.empty(), std::memory_order_relaxed);
}

void Forwarder::flush() {
  ship_if([](OpenBundle& /*bundle*/) { return true; });
}

void Forwarder::tick() {
  ship_if(
      [](OpenBundle& bundle) { return bundle.aging.is_due(bundle.size, Aging::ticks_on_grid); });
}

}  // namespace lamellar::detail
