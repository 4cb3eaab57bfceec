#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <cstdint>
#include <cstring>

#include "backends/lamella.hpp"

namespace lamellar::detail {

/// Commands from one process to another, in shared memory that starts zeroed. It holds no lock.
///
/// A record starts on a cache line with a stamp, so a command of up to 48 bytes arrives in the
/// same line as the news of it. The stamp holds the record's position, which tells it from the
/// stamp of the previous lap. A record that starts near the end runs on into spare lines instead
/// of wrapping.
struct Ring {
  static constexpr std::size_t line_size = 64;
  static constexpr std::size_t line_count = 512;
  static constexpr std::size_t record_overhead = 16;  // the stamp and the command's header
  static constexpr std::size_t spare_lines = max_command_payload / line_size + 1;

  static constexpr std::uint64_t stamp(std::uint64_t position, std::size_t size) {
    return (position + 1) << 16 | size;
  }
  static constexpr std::size_t size_in(std::uint64_t stamp) { return stamp & 0xffff; }

  /// The position after a record of `size` payload bytes.
  static constexpr std::uint64_t after(std::uint64_t position, std::size_t size) {
    const std::uint64_t lines = (record_overhead + size + line_size - 1) / line_size;
    return position + std::min<std::uint64_t>(lines, line_count - position % line_count);
  }

  std::uint64_t* record(std::uint64_t position) {
    return &words[position % line_count * line_size / sizeof(std::uint64_t)];
  }

  /// The reader releases it and the writer acquires it, so no line is reused while it is read.
  alignas(2 * line_size) std::atomic<std::uint64_t> consumed;
  alignas(2 * line_size) std::array<std::uint64_t, (line_count + spare_lines) * line_size /
                                                       sizeof(std::uint64_t)> words;
};

/// The sending process's private side of a Ring.
class RingWriter {
 public:
  void open(Ring& ring) noexcept { ring_ = &ring; }

  /// False when the ring is full.
  bool write(std::uint64_t header, Bytes payload) noexcept {
    const std::uint64_t next = Ring::after(position_, payload.size());
    // The line at `next` must be free too, as the reader will watch it.
    if (next - consumed_ >= Ring::line_count) {
      consumed_ = ring_->consumed.load(std::memory_order_acquire);
      if (next - consumed_ >= Ring::line_count) return false;
    }
    // Old payload could pass for a stamp. Clearing only where there is some leaves the line in
    // the reader's cache when commands are small.
    if (holds_payload_[next % Ring::line_count]) {
      // The release of the stamp below publishes this too.
      std::atomic_ref(*ring_->record(next)).store(0, std::memory_order_relaxed);
    }
    holds_payload_[position_ % Ring::line_count] = false;
    for (std::uint64_t line = position_ + 1; line < next; ++line) {
      holds_payload_[line % Ring::line_count] = true;
    }
    std::uint64_t* record = ring_->record(position_);
    if (!payload.empty()) std::memcpy(record + 2, payload.data(), payload.size());
    record[1] = header;
    // This publishes the record, and all that it refers to, to the acquire in `stamp_at`.
    std::atomic_ref(*record).store(Ring::stamp(position_, payload.size()),
                                   std::memory_order_release);
    position_ = next;
    return true;
  }

 private:
  Ring* ring_ = nullptr;
  std::uint64_t position_ = 0;
  std::uint64_t consumed_ = 0;
  std::bitset<Ring::line_count> holds_payload_;
};

/// The receiving process's private side of a Ring.
class RingReader {
 public:
  void open(Ring& ring) noexcept { ring_ = &ring; }

  /// Safe beside `read` on another thread, and then only a hint: it may look at a line that is
  /// being reused, which ThreadSanitizer would report.
  [[nodiscard, gnu::no_sanitize_thread]] bool has_record() const noexcept {
    const std::uint64_t position = position_.load(std::memory_order_relaxed);
    const std::uint64_t stamp =
        *static_cast<const volatile std::uint64_t*>(ring_->record(position));
    return stamp == Ring::stamp(position, Ring::size_in(stamp));
  }

  /// Delivers what has arrived, up to one lap. False when there was nothing.
  bool read(Pe source, CommandSink& sink) {
    const std::uint64_t start = position_.load(std::memory_order_relaxed);
    std::uint64_t position = start;
    while (const std::uint64_t stamp = stamp_at(position)) {
      const std::uint64_t* record = ring_->record(position);
      const std::size_t size = Ring::size_in(stamp);
      sink.on_command(source, record[1], {reinterpret_cast<const std::byte*>(record + 2), size});
      position = Ring::after(position, size);
    }
    if (position == start) return false;
    position_.store(position, std::memory_order_relaxed);
    ring_->consumed.store(position, std::memory_order_release);
    return true;
  }

 private:
  /// 0 when no record has arrived there.
  [[nodiscard]] std::uint64_t stamp_at(std::uint64_t position) const noexcept {
    const std::uint64_t stamp =
        std::atomic_ref(*ring_->record(position)).load(std::memory_order_acquire);
    return stamp == Ring::stamp(position, Ring::size_in(stamp)) ? stamp : 0;
  }

  Ring* ring_ = nullptr;
  // Relaxed is enough, as calls of `read` never overlap and `has_record` is only a hint.
  std::atomic<std::uint64_t> position_{0};
};

}  // namespace lamellar::detail
