#include "lib/link/forwarder.hpp"

#include <algorithm>
#include <utility>

#include "lib/link/parcel.hpp"

namespace lamellar::detail {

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
  add_parcel(grid_.next_hop(pe, my_pe_), {Lane::control, Hop::first}, pe, batch);
}

bool Forwarder::forward() {
  bool any = false;
  for (Backlog* backlog : {&follow_ups_, &requests_}) {
    if (backlog->overdraft != 0) review_overdraft(*backlog);
    if (!backlog->bundles.empty()) any |= forward_blocked(*backlog);
  }
  while (Batch* const bundle = queue_.to_forward().pop_front()) {
    any = true;
    if (const std::optional<Pe> pe = congested_destination(*bundle)) {
      (bundle->lane == Lane::request ? requests_ : follow_ups_).bundles.push_back({bundle, *pe});
    } else {
      take_apart(*bundle);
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

bool Forwarder::forward_blocked(Backlog& backlog) {
  const auto goes_on = [&](Blocked& blocked) {
    Batch& bundle = *blocked.bundle;
    const std::optional<Pe> by =
        is_congested(blocked.by, bundle.lane) ? blocked.by : congested_destination(bundle);
    if (by) {
      blocked.by = *by;
      if (backlog.allowance.is_spent(backlog.overdraft)) return false;
      backlog.overdraft += bundle.bytes.size();
      backlog.overdrawn.insert(*by);
    }
    take_apart(bundle);
    return true;
  };
  return backlog.bundles.remove_if(goes_on) != 0;
}

void Forwarder::take_apart(Batch& bundle) {
  queue_.started(bundle);
  for_each_parcel(bundle.bytes, [&](Pe destination, Bytes runs) {
    if (bundle.source != my_pe_ && destination != my_pe_)
      forwarded_bytes_ += sizeof(RunHeader) + runs.size();
    add_parcel(destination, {bundle.lane, Hop::second}, bundle.source, runs);
  });
  queue_.consumed(bundle);
  queue_.recycle(bundle);
}

void Forwarder::add_parcel(Pe next, VirtualChannel channel, Pe named, Bytes runs) {
  const std::size_t size = sizeof(RunHeader) + runs.size();
  OpenBundle& bundle = open_[next * VirtualChannel::count + channel.index()];
  if (bundle.buffer && bundle.size + size > bundle.buffer->capacity()) ship(bundle);
  if (!bundle.buffer) {
    const std::size_t usual = channel.lane == Lane::control ? max_command_payload : buffer_size_;
    bundle = {next, channel, pool_.take(std::max(usual, size)), 0, {}};
    has_open_.store(true, std::memory_order_relaxed);
  }
  std::byte* at = bundle.buffer->data() + bundle.size;
  write_fixed(at, parcel_header(named, runs.size()));
  std::ranges::copy(runs, at);
  bundle.size += size;
}

void Forwarder::ship(OpenBundle& bundle) {
  BufferPtr buffer = std::move(bundle.buffer);
  if (!queue_.prefers_copy(bundle.channel.lane, bundle.size, *buffer))
    return queue_.send_buffer(bundle.pe, bundle.channel, std::move(buffer), bundle.size);
  queue_.send_copy(bundle.pe, bundle.channel, {buffer->data(), bundle.size});
  pool_.give_back(std::move(buffer));
}

void Forwarder::ship_if(FunctionRef<bool(OpenBundle&)> is_due) {
  for (auto entry = open_.begin(); entry != open_.end();) {
    OpenBundle& bundle = entry->second;
    if (is_due(bundle) && queue_.has_free_slot(bundle.pe, bundle.channel)) {
      ship(bundle);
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
