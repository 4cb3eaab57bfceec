#include "lib/messaging/batcher.hpp"

#include <algorithm>
#include <bit>
#include <new>
#include <ranges>
#include <utility>

#include "lib/messaging/handler_names.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

RunHeader& header_at(std::byte* data, std::size_t offset) {
  return *std::launder(reinterpret_cast<RunHeader*>(data + offset));
}

constexpr Extent header_extent = Extent::of(0, sizeof(RunHeader));

/// Where the next run begins.
constexpr Extent after_run(Extent end) {
  return Extent::of(end.messages(), run_aligned(end.bytes()));
}

RunHeader header_of(const Message& message, Extent extent) {
  const Handler& handler = message.handler;
  CodeId id = handler.id.load(std::memory_order_relaxed);
  if (id == CodeId{}) [[unlikely]] {
    id = identify(handler);
  }
  return RunHeader{id, message.team.id, handler.kind, handler.is_users, extent};
}

}  // namespace

Batcher::Options Batcher::Options::from(const Config& config, std::size_t budget,
                                        std::size_t num_pes) {
  constexpr std::size_t largest_buffer = std::size_t{64} << 10;
  const std::size_t size =
      std::clamp(std::bit_floor(budget / num_pes), max_command_payload, largest_buffer);
  return {.style = config.batcher == "team_am"  ? Style::team_am
                   : config.batcher == "direct" ? Style::direct
                                                : Style::simple,
          .buffer_size = size,
          .largest_batched = config.am_size_threshold,
          .most_buffers = std::max<std::size_t>(budget / size, 1)};
}

Batcher::Batcher(Channel& channel, Activity& activity, Lane lane, const TeamState& world,
                 Options options)
    : channel_(channel),
      activity_(activity),
      lane_(lane),
      my_pe_(world.my_rank),
      options_(options),
      boxes_(world.size),
      logs_(world.size) {}

bool Batcher::append(Pe pe, const Message& message) {
  named_.clear();
  if (message.team.owner != nullptr) {
    message.team.require_member();
    named_.push_back(message.team.owner);
  }
  Writer measure(named_);
  message.payload(measure);
  for (const Pinnable* object : named_) object->check_receiver(pe);
  const std::size_t size = message_size(measure.size());
  if (size > options_.largest_batched ||
      run_size(size) + pin_run_size(named_.size()) > options_.buffer_size) {
    channel_.send_alone(pe, lane_, header_of(message, Extent::of(1, size)), named_,
                        message.payload);
    recheck(pe);
    return true;
  }

  Outbox& box = boxes_[pe];
  Log& log = logs_[pe];
  const auto continues = [&] {
    return box.handler == &message.handler && box.team == &message.team;
  };
  const auto start = [&] {
    const Extent written = box.written.load(std::memory_order_relaxed);
    return continues() ? written : after_run(written) + header_extent;
  };
  bool shipped =
      start().bytes() + size + pin_run_size(log.pins.size() + named_.size()) > options_.buffer_size;
  if (shipped) ship(pe);
  if (box.data == nullptr) shipped |= take_buffer(pe);

  const Extent at = start();
  const RunHeader header = header_of(message, {});
  write_payload(box.data + at.bytes(), size, message.payload);
  if (!std::exchange(log.filled, true)) {
    filled_.push_back(pe);
    in_use_.store(true, std::memory_order_release);
  }
  if (!named_.empty()) add_pins(pe);
  if (!continues()) {
    if (box.handler != nullptr) close_run(pe);
    new (box.data + at.bytes() - sizeof header) RunHeader(header);
    log.body = at;
    box.handler = &message.handler;
    box.team = &message.team;
  }
  // Replies share a handler whatever their size, so the inline path cannot be trusted with them
  // where one might pass the threshold.
  const bool checks_each =
      message.handler.kind == RunKind::reply && options_.largest_batched < options_.buffer_size;
  box.limit = checks_each ? 0 : room(log.pins.size());
  box.written.store(at + Extent::of(1, size), std::memory_order_release);
  return shipped;
}

/// True if another buffer had to be shipped for it.
bool Batcher::take_buffer(Pe pe) {
  ScopedLock lock(channel_);
  const bool at_limit = buffered_.size() == options_.most_buffers;
  if (at_limit) {
    // An empty buffer wraps round to be the fullest, and costs nothing to give up.
    const Pe victim = std::ranges::max(buffered_, {}, [this](Pe each) {
      return boxes_[each].written.load(std::memory_order_relaxed).bytes() - 1;
    });
    lock.unlock();
    ship(victim);
    lock.lock();
    if (boxes_[victim].data != nullptr) drop_buffer(victim);
  }
  Log& log = logs_[pe];
  if (options_.style == Style::simple) {
    log.buffer = channel_.pool().take(options_.buffer_size);
    boxes_[pe].data = log.buffer->data();
  } else {
    log.staging = std::make_unique_for_overwrite<std::byte[]>(options_.buffer_size);
    boxes_[pe].data = log.staging.get();
  }
  const auto by_distance = [this](Pe each) { return distance(each); };
  buffered_.insert(std::ranges::lower_bound(buffered_, distance(pe), {}, by_distance), pe);
  return at_limit;
}

void Batcher::drop_buffer(Pe pe) {
  Log& log = logs_[pe];
  if (log.buffer) channel_.pool().give_back(std::move(log.buffer));
  log.staging.reset();
  boxes_[pe].data = nullptr;
  std::erase(buffered_, pe);
}

void Batcher::add_pins(Pe pe) {
  // A pin that is listed twice is only a little waste, so the search is kept short.
  constexpr std::size_t searched = 16;
  std::vector<Pinnable*>& pins = logs_[pe].pins;
  auto& recent = boxes_[pe].pinned;
  for (Pinnable* object : named_) {
    if (recent[0] != object) recent = {object, recent[0]};
    const auto newest = std::span(pins).last(std::min(pins.size(), searched));
    if (std::ranges::find(newest, object) != newest.end()) continue;
    if (pins.empty()) Activity::start(activity_.pinning);
    object->pin();
    const ScopedLock lock(channel_);
    pins.push_back(object);
  }
}

void Batcher::close_run(Pe pe) noexcept {
  const Outbox& box = boxes_[pe];
  const Extent body = logs_[pe].body;
  std::atomic_ref(header_at(box.data, body.bytes() - sizeof(RunHeader)).extent.word)
      .store((box.written.load(std::memory_order_relaxed) - body).word, std::memory_order_release);
}

void Batcher::flush_filled() noexcept {
  if (filled_.size() > 1) std::ranges::sort(filled_, {}, [this](Pe pe) { return distance(pe); });
  for (const Pe pe : filled_) {
    ship(pe);
    logs_[pe].filled = false;
  }
  filled_.clear();
  in_use_.store(false, std::memory_order_release);
}

void Batcher::ship(Pe pe) noexcept {
  Outbox& box = boxes_[pe];
  Log& log = logs_[pe];
  if (box.handler == nullptr) return;
  close_run(pe);
  const bool had_pins = !log.pins.empty();
  std::vector<Pinnable*> unused_pins;
  or_fail([&] {
    const ScopedLock lock(channel_);
    if (log.copied.run.word != 0 || log.copied.taken.word != 0) {
      ship_copy(pe);
      unused_pins.swap(log.pins);
    } else {
      const std::size_t end = run_aligned(box.written.load(std::memory_order_relaxed).bytes());
      const std::size_t size = end + pin_run_size(log.pins.size());
      write_pin_run(box.data + end, log.pins);
      log.pins.clear();
      if (!log.buffer || channel_.prefers_copy(lane_, size, *log.buffer)) {
        send_copy(pe, Bytes(box.data, size));
      } else {
        channel_.send(pe, lane_, std::move(log.buffer), size);
        drop_buffer(pe);
      }
    }
    box.written.store({}, std::memory_order_relaxed);
    log.copied = {};
    log.found_waiting = false;
    log.congested = channel_.credit().congested(pe, lane_);
  });
  box.handler = nullptr;
  box.pinned = {};
  for (Pinnable* object : unused_pins) object->unpin();
  if (had_pins) activity_.finish(activity_.pinning);
}

bool Batcher::recheck(Pe pe) {
  const ScopedLock lock(channel_);
  return logs_[pe].congested = channel_.credit().congested(pe, lane_);
}

void Batcher::ship_waiting(Age age) noexcept {
  const ScopedLock lock(channel_);
  for (const Pe pe : buffered_) {
    Log& log = logs_[pe];
    const Extent written = boxes_[pe].written.load(std::memory_order_acquire);
    if (written.messages() <= (log.copied.run + log.copied.taken).messages()) continue;
    if (age == Age::stale && !std::exchange(log.found_waiting, true)) continue;
    or_fail([&] {
      channel_.assert_held();
      ship_copy(pe);
    });
    log.found_waiting = false;
  }
}

void Batcher::ship_copy(Pe pe) {
  Log& log = logs_[pe];
  std::byte* const data = boxes_[pe].data;
  const Extent written = boxes_[pe].written.load(std::memory_order_acquire);
  copy_.clear();
  for (Cursor& at = log.copied; at.run.bytes() < written.bytes();) {
    RunHeader& header = header_at(data, at.run.bytes());
    const Extent body = at.run + header_extent;
    // A run is closed before the next is published, so an open one ends where `written` does.
    const Extent closed{std::atomic_ref(header.extent.word).load(std::memory_order_acquire)};
    const Extent whole = closed.word != 0 ? closed : written - body;
    if (const Extent fresh = whole - at.taken; fresh.word != 0) {
      copy_.resize(copy_.size() + run_size(fresh.bytes()));
      std::byte* out = copy_.data() + copy_.size() - run_size(fresh.bytes());
      write_fixed(out, RunHeader{header.handler, header.team, header.kind, header.is_users, fresh});
      std::memcpy(out, data + (body + at.taken).bytes(), fresh.bytes());
    }
    at.taken = whole;
    if (closed.word == 0) break;
    at = {after_run(body + whole), {}};
  }
  if (copy_.empty()) return;
  const std::size_t end = copy_.size();
  copy_.resize(end + pin_run_size(log.pins.size()));
  write_pin_run(copy_.data() + end, log.pins);
  for (Pinnable* object : log.pins) object->pin();
  send_copy(pe, copy_);
}

void Batcher::send_copy(Pe pe, Bytes batch) {
  channel_.send(pe, lane_, options_.style == Style::team_am ? merger_.merge(batch) : batch);
}

}  // namespace lamellar::detail
