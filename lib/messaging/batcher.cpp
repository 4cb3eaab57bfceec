#include "lib/messaging/batcher.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

/// A longer message is left to `append`, which prefetches all its lines or sends it alone.
constexpr std::size_t longest_varied = 256;

/// Orders hops from the one after `own` round, so that PEs do not all begin with the same one.
[[gnu::noinline]] void sort_from_next(std::span<std::uint32_t> hops, std::uint32_t own) noexcept {
  std::ranges::sort(hops, {}, [own](std::uint32_t hop) { return hop - own - 1; });
}

/// Over sockets each batch costs five system calls to send, so direct buffers are larger there. A
/// static heap may have been sized with no room for that.
std::size_t largest_capacity_for(const Config& config, const Channel& channel, bool is_routed) {
  if (is_routed || !channel.lamella().uses_sockets() || config.heap_mode == "static")
    return largest_buffer;
  return std::max(largest_buffer, std::bit_floor(channel.budget().per_peer / 2));
}

}  // namespace

Batcher::Common::Common(const Config& config, Channel& channel, Activity& activity,
                        const Routes* routes, std::size_t threads)
    : channel(channel),
      activity(activity),
      routes(routes),
      style(config.batcher == "team_am"  ? Style::team_am
            : config.batcher == "direct" ? Style::direct
                                         : Style::simple),
      largest_batched(config.am_size_threshold),
      largest_capacity(largest_capacity_for(config, channel, routes != nullptr)),
      budget(channel.budget().open, 2 * threads),
      in_use(threads + 1) {}

std::unique_ptr<Batcher> Batcher::make(Common& common, Lane lane, std::size_t thread) {
  return (common.routes != nullptr ? make_grid_batcher : make_direct_batcher)(common, lane, thread);
}

Batcher::Batcher(Common& common, Lane lane, std::size_t thread)
    : common_(common),
      channel_(common.channel),
      lane_(lane),
      account_(common.budget),
      in_use_(common.in_use[thread]) {}

void Batcher::make_tables() {
  const Grid& grid = channel_.grid();
  const bool is_routed = common_.routes != nullptr;
  const std::size_t hops = is_routed ? grid.row_of(channel_.my_pe()).size() : grid.num_pes();
  boxes_ = std::vector<Outbox>(hops);
  for (Outbox& box : boxes_) box.longest_varied = std::min(longest_varied, common_.largest_batched);
  logs_.resize(hops);
  filled_.resize(hops);
  if (is_routed) {
    grid_boxes_ = {common_.routes->table(), boxes_.data()};
  } else {
    direct_boxes_ = boxes_.data();
  }
  const ScopedLock lock(channel_);
  choose_buffer_size();
}

void Batcher::choose_buffer_size() noexcept {
  buffer_size_ = buffer_size_for(account_.quota(), logs_.size(), common_.largest_capacity);
}

[[gnu::noinline]] void Batcher::send_unbuffered(Pe pe, const Message& message, std::size_t size) {
  last_was_congested_ = logs_[hop_to(pe)].congested = channel_.send_alone(
      pe, lane_, header_of(message, Extent::of(1, size)), named_, message.payload);
}

bool Batcher::send_alone(Pe pe, const Message& message, std::size_t size) {
  send_unbuffered(pe, message, size);
  // It might have fitted the buffers that a busy thread gets.
  if (size < common_.largest_capacity && size <= common_.largest_batched) {
    const ScopedLock lock(channel_);
    note_demand();
    choose_buffer_size();
  }
  return true;
}

void Batcher::send_lone(Pe pe, const Message& message) {
  const std::size_t size = measure(pe, message);
  habit_ = Habit::has_sent_lone;
  FastboxPair* const fastbox = channel_.fast_path().find(pe, lane_);
  lone_callee_ = nullptr;
  LoneBatch batch;  // NOLINT(*-member-init): filled as used
  batch.size = run_size(size) + pin_run_size(named_.size());
  if (fastbox == nullptr || batch.size > LoneBatch::capacity ||
      (lane_ != Lane::request && !named_.empty()))
    return send_unbuffered(pe, message, size);
  write_alone(batch.room.data(), header_of(message, Extent::of(1, size)), named_, message.payload);
  const auto write = [&batch](std::byte* at) {
    LoneBatch::copy(at, batch.room.data(), batch.size);
  };
  const auto count = [&message] { Activity::start(message.team); };
  if (channel_.fast_path().send(*fastbox, lane_, batch.size, count, write)) [[likely]] {
    lone_callee_ = fastbox;
    return channel_.note_sent(pe, batch);
  }
  const ScopedLock lock(channel_);
  channel_.send(pe, lane_, batch.bytes());
  logs_[hop_to(pe)].congested = channel_.credit().congested(pe, lane_);
}

bool Batcher::renew_buffer(HopIndex hop, std::size_t least) {
  bool shipped = boxes_[hop].handler != nullptr;
  ship(hop);
  ScopedLock own(lock_);
  ScopedLock lock(channel_);
  if (shipped || !account_.has_room_for(buffer_size_)) note_demand();
  choose_buffer_size();
  const std::size_t size = std::max(buffer_size_, std::bit_ceil(least));
  if (logs_[hop].capacity == size) return shipped;
  if (logs_[hop].capacity != 0) drop_buffer(hop);
  // The oldest has had the longest to fill, unless it is no longer used.
  while (oldest_ != no_hop && !account_.has_room_for(size)) {
    const HopIndex victim = oldest_;
    shipped = true;
    lock.unlock();
    own.unlock();
    ship(victim);
    own.lock();
    lock.lock();
    if (logs_[victim].capacity != 0) drop_buffer(victim);
  }
  add_buffer(hop, size);
  return shipped;
}

void Batcher::add_buffer(HopIndex hop, std::size_t size) {
  Log& log = logs_[hop];
  if (common_.style == Style::simple && common_.routes == nullptr) {
    log.buffer = channel_.pool().take(size);
    boxes_[hop].data = log.buffer->data();
  } else {
    log.staging = std::make_unique_for_overwrite<std::byte[]>(size);
    boxes_[hop].data = log.staging.get();
  }
  log.capacity = static_cast<std::uint32_t>(size);
  account_.add(size);
  log.older = std::exchange(newest_, hop);
  log.newer = no_hop;
  (log.older != no_hop ? logs_[log.older].newer : oldest_) = hop;
}

void Batcher::drop_buffer(HopIndex hop) {
  Log& log = logs_[hop];
  if (log.buffer) channel_.pool().give_back(std::move(log.buffer));
  log.staging.reset();
  boxes_[hop].data = nullptr;
  account_.remove(std::exchange(log.capacity, 0));
  (log.older != no_hop ? logs_[log.older].newer : oldest_) = log.newer;
  (log.newer != no_hop ? logs_[log.newer].older : newest_) = log.older;
}

void Batcher::add_pins(HopIndex hop) {
  // A pin that is listed twice is only a little waste, so the search is kept short.
  constexpr std::size_t searched = 16;
  std::vector<Pinnable*>& pins = logs_[hop].pins;
  for (Pinnable* object : named_) {
    const auto newest = std::span(pins).last(std::min(pins.size(), searched));
    if (std::ranges::find(newest, object) != newest.end()) continue;
    if (pins.empty()) Activity::start(common_.activity.pinning);
    object->pin();
    const ScopedLock own(lock_);
    pins.push_back(object);
  }
}

inline void Batcher::ship(HopIndex hop, bool is_all) noexcept {
  Outbox& box = boxes_[hop];
  if (box.handler == nullptr) return;
  const bool had_pins = !logs_[hop].pins.empty();
  or_fail([&] { send_log(hop, is_all); });
  box.handler = nullptr;
  if (had_pins) release_pins(hop);
}

// No other thread reads the pins of an empty log.
[[gnu::noinline]] void Batcher::release_pins(HopIndex hop) noexcept {
  boxes_[hop].pinned = {};
  for (Pinnable* object : logs_[hop].pins) object->unpin();
  logs_[hop].pins.clear();
  common_.activity.finish(common_.activity.pinning);
}

void Batcher::flush_filled() noexcept {
  const std::span hops = std::span(filled_).first(std::exchange(filled_count_, 0));
  const Outbox& first = boxes_[hops.front()];
  const bool is_lone = hops.size() == 1 && habit_ != Habit::has_sent_lone && !is_busy_ &&
                       first.handler != nullptr && first.handler->kind == RunKind::request &&
                       first.written.load(std::memory_order_relaxed).messages() == 1;
  habit_ = is_lone ? Habit::sends_lone : Habit::batches;
  if (hops.size() > 1) sort_from_next(hops, hop_to(channel_.my_pe()));
  for (const HopIndex hop : hops) {
    ship(hop, hops.size() == 1);
    logs_[hop].filled = false;
  }
  set_in_use(false);
  if (is_busy_) [[unlikely]] {
    end_demand();
  }
}

void Batcher::note_demand() noexcept {
  is_busy_ = true;
  account_.note_demand();
}

// The thread may now be idle for good, and no other can take its buffers away.
[[gnu::noinline]] void Batcher::end_demand() noexcept {
  is_busy_ = false;
  const ScopedLock own(lock_);
  const ScopedLock lock(channel_);
  account_.end_demand();
  while (!account_.has_room_for(0)) drop_buffer(oldest_);
}

bool Batcher::recheck(Pe pe) {
  const ScopedLock lock(channel_);
  return last_was_congested_ = logs_[hop_to(pe)].congested = channel_.credit().congested(pe, lane_);
}

void Batcher::ship_waiting(Age age) noexcept {
  const std::uint8_t patience = common_.routes != nullptr ? Aging::ticks_on_grid : 1;
  // The next tick will do, if the owner is shipping now.
  if (age == Age::any) {
    lock_.lock();
  } else if (!lock_.try_lock()) {
    return;
  }
  const ScopedLock own(lock_, std::adopt_lock);
  for (HopIndex hop = oldest_; hop != no_hop; hop = logs_[hop].newer) {
    Log& log = logs_[hop];
    const Extent written = boxes_[hop].written.load(std::memory_order_acquire);
    if (written.messages() <= log.copied.messages()) continue;
    if (age == Age::stale && !log.aging.is_due(written.bytes(), patience)) continue;
    or_fail([&] {
      lock_.assert_held();
      send_copy(hop);
    });
    log.aging = {};
  }
}

}  // namespace lamellar::detail
