#include <algorithm>
#include <new>

#include "lib/messaging/batcher.hpp"
#include "lib/messaging/run_merger.hpp"

namespace lamellar::detail {
namespace {

RunHeader& header_at(std::byte* data, Extent run) {
  return *std::launder(reinterpret_cast<RunHeader*>(data + run.bytes()));
}

constexpr Extent header_extent = Extent::of(0, sizeof(RunHeader));

/// Where the next run begins.
constexpr Extent after_run(Extent end) {
  return Extent::of(end.messages(), run_aligned(end.bytes()));
}

/// Claims the lines that later messages will fill, which the buffer's last reader still has. A long
/// copy keeps many misses in flight by itself.
[[gnu::always_inline]] inline void prefetch_ahead(const std::byte* at, std::size_t size) noexcept {
  constexpr std::size_t line = 64;
  for (std::size_t i = 0; i < std::min(run_size(size), prefetch_distance); i += line)
    prefetch_to_write(at + prefetch_distance + i);
}

/// Has a buffer for each destination, in which it writes the batch itself.
class DirectBatcher final : public Batcher {
 public:
  DirectBatcher(Common& common, Lane lane, std::size_t thread) : Batcher(common, lane, thread) {}

  bool append(Pe pe, const Message& message) override {
    const std::size_t size = measure(pe, message);
    const std::size_t alone = run_size(size) + pin_run_size(named_.size());
    if (size > common_.largest_batched || alone > buffer_size_)
      return send_alone(pe, message, size);

    const auto hop = static_cast<HopIndex>(pe);
    Outbox& box = boxes_[hop];
    Log& log = logs_[hop];
    bool continues = box.handler == &message.handler && box.team == &message.team;
    Extent at = box.written.load(std::memory_order_relaxed);
    if (!continues) at = after_run(at) + header_extent;
    bool shipped = false;
    if (at.bytes() + size + pin_run_size(log.pins.size() + named_.size()) > log.capacity)
        [[unlikely]] {
      shipped = renew_buffer(hop, alone);
      continues = false;
      at = header_extent;
    }

    const RunHeader header = header_of(message, {});
    prefetch_ahead(box.data + at.bytes(), size);
    write_payload(box.data + at.bytes(), size, message.payload);
    note_written(hop);
    for (const Pinnable* object : named_) box.note_pinned(object);
    if (!continues) {
      if (box.handler != nullptr) close_run(hop);
      log.open = at - header_extent;
      new (box.data + log.open.bytes()) RunHeader(header);
      box.handler = &message.handler;
      box.team = &message.team;
    }
    box.limit = inline_limit(message, at, log.capacity - pin_run_size(log.pins.size()));
    box.written.store(at + Extent::of(1, size), std::memory_order_release);
    return shipped;
  }

 private:
  void close_run(HopIndex hop) noexcept {
    const Outbox& box = boxes_[hop];
    const Extent run = logs_[hop].open;
    // This publishes the whole run to `send_copy`, which may have loaded an older `written`.
    std::atomic_ref(header_at(box.data, run).extent.word)
        .store((box.written.load(std::memory_order_relaxed) - run - header_extent).word,
               std::memory_order_release);
  }

  void send_log(HopIndex hop, bool /*is_all*/) override {
    const Outbox& box = boxes_[hop];
    Log& log = logs_[hop];
    close_run(hop);
    const ScopedLock own(lock_);
    std::size_t in_place = 0;  // what leaves with no copy, or with one that is short
    if (log.copied.word != 0) {
      send_copy(hop);
    } else {
      const std::size_t end = run_aligned(box.written.load(std::memory_order_relaxed).bytes());
      const std::size_t size = end + pin_run_size(log.pins.size());
      write_pin_run(box.data + end, log.pins);
      log.pins.clear();
      if (log.buffer && (size <= max_command_payload || !log.buffer->is_too_large_for(size))) {
        in_place = size;
      } else {
        send_bytes(hop, Bytes(box.data, size));
      }
    }
    const ScopedLock lock(channel_);
    if (in_place != 0 && channel_.prefers_copy(lane_, in_place, *log.buffer)) {
      channel_.send(hop, lane_, Bytes(box.data, in_place));
    } else if (in_place != 0) {
      channel_.send(hop, lane_, std::move(log.buffer), in_place);
      drop_buffer(hop);
    }
    reset(hop, hop);
  }

  [[gnu::noinline]] void send_copy(HopIndex hop) LAMELLAR_REQUIRES(lock_) override {
    Log& log = logs_[hop];
    std::byte* const data = boxes_[hop].data;
    const Extent written = boxes_[hop].written.load(std::memory_order_acquire);
    copy_.clear();
    while (log.copy_from.bytes() < written.bytes()) {
      RunHeader& header = header_at(data, log.copy_from);
      const Extent body = log.copy_from + header_extent;
      const Extent begin = log.copied.bytes() > body.bytes() ? log.copied : body;
      // A run is closed before the next is published, so an open one ends where `written` does.
      const Extent closed{std::atomic_ref(header.extent.word).load(std::memory_order_acquire)};
      log.copied = closed.word != 0 ? body + closed : written;
      if (const Extent fresh = log.copied - begin; fresh.word != 0) {
        copy_.resize(copy_.size() + run_size(fresh.bytes()));
        std::byte* out = copy_.data() + copy_.size() - run_size(fresh.bytes());
        write_fixed(out,
                    RunHeader{header.handler, header.team, header.kind, header.is_users, fresh});
        std::memcpy(out, data + begin.bytes(), fresh.bytes());
      }
      if (closed.word == 0) break;
      log.copy_from = after_run(log.copied);
    }
    if (copy_.empty()) return;
    const std::size_t end = copy_.size();
    copy_.resize(end + pin_run_size(log.pins.size()));
    write_pin_run(copy_.data() + end, log.pins);
    for (Pinnable* object : log.pins) object->pin();
    send_bytes(hop, copy_);
  }

  void send_bytes(Pe pe, Bytes batch) LAMELLAR_REQUIRES(lock_) {
    if (common_.style == Style::team_am) batch = merger_.merge(batch);
    Draft draft = channel_.draft(batch.size(), true);
    std::memcpy(draft.data(), batch.data(), batch.size());
    const ScopedLock lock(channel_);
    channel_.send(pe, lane_, draft);
  }

  std::vector<std::byte> copy_ LAMELLAR_GUARDED_BY(lock_);
  RunMerger merger_ LAMELLAR_GUARDED_BY(lock_);
};

}  // namespace

std::unique_ptr<Batcher> make_direct_batcher(Batcher::Common& common, Lane lane,
                                             std::size_t thread) {
  return std::make_unique<DirectBatcher>(common, lane, thread);
}

}  // namespace lamellar::detail
