#include <algorithm>

#include "lib/messaging/batcher.hpp"
#include "lib/messaging/bundler.hpp"

namespace lamellar::detail {
namespace {

/// Has a buffer for each PE of its row. It logs messages there as they come, each with the index of
/// its destination, and sorts them into parcels when it ships.
class GridBatcher final : public Batcher {
 public:
  GridBatcher(Common& common, Lane lane, std::size_t thread) : Batcher(common, lane, thread) {}

 private:
  /// A log is not filled to the end, so that with the parcels' headers its bundle usually fits a
  /// buffer of the same size.
  static std::size_t room_in(std::size_t capacity) noexcept { return capacity - capacity / 8; }

  [[nodiscard]] Bytes named_bytes() const noexcept { return std::as_bytes(std::span(named_)); }
  [[nodiscard]] std::size_t context_size() const noexcept {
    return sizeof(RecordHead) + sizeof(RunHeader) + named_bytes().size();
  }

  [[nodiscard]] bool continues(HopIndex hop, const Message& message) const noexcept {
    const Outbox& box = boxes_[hop];
    return box.handler == &message.handler && box.team == &message.team &&
           std::ranges::equal(
               Bundler::record_at(box.data, logs_[hop].open.bytes()).subspan(sizeof(RunHeader)),
               named_bytes());
  }

  bool append(Pe pe, const Message& message) override {
    const std::size_t size = measure(pe, message);
    if (size > common_.largest_batched ||
        context_size() + size > std::max(buffer_size_ / 4, max_command_payload / 2))
      return send_alone(pe, message, size);

    const Route route = common_.routes->table()[pe];
    Outbox& box = boxes_[route.column];
    const Log& log = logs_[route.column];
    const std::size_t record = sizeof(RecordHead) + size;
    const bool shipped =
        box.written.load(std::memory_order_relaxed).bytes() + context_size() + record >
            room_in(log.capacity) &&
        renew_buffer(route.column, 2 * (context_size() + size) - 1);

    const Extent written = box.written.load(std::memory_order_relaxed);
    const bool is_new_context = !continues(route.column, message);
    std::byte* at = box.data + written.bytes();
    if (is_new_context) {
      write_fixed(at, RecordHead{Bundler::context_index,
                                 static_cast<std::uint16_t>(context_size() - sizeof(RecordHead))});
      write_fixed(at, header_of(message, {}));
      at = std::ranges::copy(named_bytes(), at).out;
    }
    write_fixed(at, RecordHead{route.index, static_cast<std::uint16_t>(size)});
    write_payload(at, size, message.payload);
    note_written(route.column);
    if (is_new_context) begin_context(route.column, message);
    box.written.store(written + Extent::of(1, (is_new_context ? context_size() : 0) + record),
                      std::memory_order_release);
    return shipped;
  }

  // An inline send gives the context's pins to any destination, without a check.
  void begin_context(HopIndex hop, const Message& message) noexcept {
    Outbox& box = boxes_[hop];
    Log& log = logs_[hop];
    log.open = box.written.load(std::memory_order_relaxed);
    box.handler = &message.handler;
    box.team = &message.team;
    box.pinned = {};
    box.limit = inline_limit(message, log.open, room_in(log.capacity));
    for (const Pinnable* object : named_) {
      box.note_pinned(object);
      if (!object->may_go_to_all_of(message.team)) box.limit = 0;
    }
  }

  void send_log(HopIndex hop, bool is_all) override {
    const ScopedLock own(lock_);
    const Extent written = boxes_[hop].written.load(std::memory_order_relaxed);
    const auto finish = [&] {
      lock_.assert_held();
      channel_.assert_held();
      reset(hop, next_pe(hop));
    };
    if (logs_[hop].copied.word != written.word)
      return send_sorted(hop, written, is_all && written.messages() == 1, finish);
    const ScopedLock lock(channel_);
    finish();
  }

  void send_copy(HopIndex hop) LAMELLAR_REQUIRES(lock_) override {
    const Extent written = boxes_[hop].written.load(std::memory_order_acquire);
    send_sorted(hop, written, false, [] {});
    logs_[hop].copied = written;
    logs_[hop].copy_from = Extent::of(0, bundler_.last_context());
  }

  [[nodiscard]] Pe next_pe(HopIndex hop) const noexcept {
    return channel_.grid().row_of(channel_.my_pe())[hop];
  }

  /// A lone request goes straight, as its sender is about to wait, and so does its reply.
  bool is_awaited(const Bundler::Shape& lone) {
    if (lone.kind != RunKind::reply) return lone.kind == RunKind::request;
    const ScopedLock lock(channel_);
    return channel_.has_contacted(lone.destination);
  }

  /// Sorts what has not been copied into the memory that it travels in. `then` comes under the
  /// channel's lock, once that has been sent.
  void send_sorted(HopIndex hop, Extent end, bool is_lone, FunctionRef<void()> then)
      LAMELLAR_REQUIRES(lock_) {
    const Log& log = logs_[hop];
    const Bundler::Shape shape = bundler_.measure({boxes_[hop].data, end.bytes()},
                                                  {log.copied.bytes(), log.copy_from.bytes()},
                                                  common_.routes->destinations(hop));
    const bool is_direct =
        shape.parcels == 1 && (shape.destination == next_pe(hop) || (is_lone && is_awaited(shape)));
    Draft draft = channel_.draft(shape.size - (is_direct ? sizeof(RunHeader) : 0), true);
    bundler_.write(draft.data(), !is_direct);
    for (Pinnable* object : bundler_.pins()) object->pin();
    const ScopedLock lock(channel_);
    is_direct ? channel_.send(shape.destination, lane_, draft)
              : channel_.send(next_pe(hop), {lane_, Hop::first}, draft);
    then();
  }

  Bundler bundler_ LAMELLAR_GUARDED_BY(lock_);
};

}  // namespace

std::unique_ptr<Batcher> make_grid_batcher(Batcher::Common& common, Lane lane, std::size_t thread) {
  return std::make_unique<GridBatcher>(common, lane, thread);
}

}  // namespace lamellar::detail
