#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include <lamellar/detail/support/locks.hpp>
#include <lamellar/detail/support/wire.hpp>

#include "backends/lamella.hpp"
#include "lib/support/causality.hpp"
#include "lib/support/counter.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// A few small commands from one process to another, in shared memory that starts zeroed.
struct Fastbox {
  static constexpr std::size_t capacity = 120;

  /// So many bytes arrive in the same cache line as the stamp.
  static constexpr std::size_t in_first_line = 64 - sizeof(std::uint64_t);

  struct alignas(128) Cell {
    /// From the bottom: 16 bits of the position, the command's size of 8 and its header of 16, and
    /// 24 of how many its writer has read from the fastbox that runs the other way. Its release
    /// publishes the payload, and those reads.
    std::atomic<std::uint64_t> stamp;
    std::array<std::byte, capacity> payload;
  };

  Cell& at(std::uint64_t position) noexcept { return cells[position % cells.size()]; }

  /// The reader releases it and the writer acquires it, so no cell is reused while it is read. A
  /// writer that gets answers learns as much from their stamps, and spares itself the cache miss.
  alignas(Cell) std::atomic<std::uint64_t> consumed;
  /// How many commands the reader has taken out and put off. It is only a hint to the writer.
  alignas(Cell) std::atomic<std::uint32_t> put_off;
  std::array<Cell, 16> cells;
};

/// How a PE is woken.
struct Sleeper {
  std::atomic<bool>& asleep;
  const Doorbell& doorbell;
};

/// One PE's side of its two fastboxes with a peer. Any thread may use it at any time.
class alignas(64) FastboxPair {
 public:
  FastboxPair(Pe peer, Fastbox& outgoing, Fastbox& incoming, Sleeper sleeper) noexcept
      : peer(peer), outgoing_(outgoing), incoming_(incoming), sleeper_(sleeper) {}

  /// Has `write` fill in that many bytes in place. False when the fastbox is full.
  template <std::invocable<std::byte*> Write>
  [[gnu::always_inline]] bool send(std::uint16_t header, std::size_t size, Write write) noexcept {
    LAMELLAR_ASSERT(size <= Fastbox::capacity);
    {
      const ScopedLock lock(lock_);
      const std::uint64_t position = commands_sent();
      if (position == limit_ && !find_room()) [[unlikely]] {
        return false;
      }
      bump(commands_sent_);
      bump(bytes_sent_, size);
      Fastbox::Cell& cell = outgoing_.at(position);
      write(cell.payload.data());
      causality::before_sending();

      // A plain store follows the payload's at once. Before an exchange, the reader would often
      // take the line back.
      cell.stamp.store(static_cast<std::uint16_t>(position + 1) | size << size_shift |
                           std::uint64_t{header} << header_shift |
                           received_.load(std::memory_order_relaxed) << read_shift,
                       std::memory_order_release);
      // The peer does not look at the next before it has seen this one.
      prefetch_to_write(outgoing_.at(position + 1).payload.data());
    }
    // A sleeper has the same between its write of `asleep` and its last look at the cells.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (sleeper_.asleep && sleeper_.asleep.exchange(false)) [[unlikely]] {
      sleeper_.doorbell.ring();
    }
    return true;
  }

  [[nodiscard]] bool has_command() const noexcept {
    const std::uint64_t position = received_.load(std::memory_order_relaxed);
    return is_at(position, incoming_.at(position).stamp);
  }

  /// For the one thread that begins to wait for a step or a reply. Its first look then takes
  /// the cell's line outright, which between distant cores is faster than sharing it. Threads that
  /// only poll must not do this, as they would take the line from each other.
  void prefetch_answer() const noexcept {
    prefetch_to_write(incoming_.at(received_.load(std::memory_order_relaxed)).payload.data());
  }

  /// That of the oldest command, after `has_command`. It is a hint, as another thread may take
  /// that.
  [[nodiscard]] std::uint16_t next_header() const noexcept {
    return static_cast<std::uint16_t>(
        incoming_.at(received_.load(std::memory_order_relaxed)).stamp >> header_shift);
  }

  /// Removes the oldest command if `take(header, payload)` gives true, which may take no lock.
  template <std::predicate<std::uint16_t, Bytes> Take>
  [[gnu::always_inline]] bool receive(Take take) {
    const ScopedLock lock(lock_);
    const std::uint64_t position = received_.load(std::memory_order_relaxed);
    const Fastbox::Cell& cell = incoming_.at(position);
    const std::uint64_t stamp = cell.stamp;
    causality::after_receiving();
    if (!is_at(position, stamp) || !take(static_cast<std::uint16_t>(stamp >> header_shift),
                                         Bytes(cell.payload.data(), stamp >> size_shift & 0xff)))
      return false;
    last_stamp_ = stamp;
    received_.store(position + 1, std::memory_order_relaxed);
    incoming_.consumed.store(position + 1, std::memory_order_release);
    return true;
  }

  // A reader that keeps commands for later says so, and the writer should then send no more such.
  void begin_put_off() noexcept { ++incoming_.put_off; }
  void end_put_off() noexcept { --incoming_.put_off; }
  [[nodiscard]] bool has_peer_put_off() const noexcept { return outgoing_.put_off != 0; }

  [[nodiscard]] std::uint64_t commands_sent() const noexcept {
    return commands_sent_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t bytes_sent() const noexcept {
    return bytes_sent_.load(std::memory_order_relaxed);
  }

  const Pe peer;

 private:
  static constexpr unsigned size_shift = 16;
  static constexpr unsigned header_shift = 24;
  static constexpr unsigned read_shift = 40;

  static bool is_at(std::uint64_t position, std::uint64_t stamp) noexcept {
    return static_cast<std::uint16_t>(stamp) == static_cast<std::uint16_t>(position + 1);
  }

  /// Moves `limit_` on. False if the fastbox is full.
  [[gnu::noinline]] bool find_room() noexcept LAMELLAR_REQUIRES(lock_) {
    // If the count has wrapped round, this is too low, which is safe.
    said_read_ += (last_stamp_ - (said_read_ << read_shift)) >> read_shift;
    const std::size_t cells = outgoing_.cells.size();
    const std::uint64_t read = said_read_ + cells > limit_
                                   ? said_read_
                                   : outgoing_.consumed.load(std::memory_order_acquire);
    if (read + cells <= limit_) return false;
    limit_ = read + cells;
    return true;
  }

  Fastbox& outgoing_;
  Fastbox& incoming_;
  const Sleeper sleeper_;
  SpinLock lock_;
  std::uint64_t limit_ LAMELLAR_GUARDED_BY(lock_) =
      outgoing_.cells.size();  // cells before this position are free
  std::uint64_t last_stamp_ LAMELLAR_GUARDED_BY(lock_) = 0;
  std::uint64_t said_read_ LAMELLAR_GUARDED_BY(lock_) = 0;  // by the peer's stamps
  // These are written under the lock, and are only hints or counts without it.
  std::atomic<std::uint64_t> commands_sent_{0};
  std::atomic<std::uint64_t> bytes_sent_{0};
  std::atomic<std::uint64_t> received_{0};
};

/// A PE's fastboxes for one use, with those on its host that it has talked to. Only `add` and
/// `deliver` are serialised with the calls of their lamella.
class Fastboxes {
 public:
  /// `members` are the host's PEs, in order.
  Fastboxes(std::span<const Pe> members, Sleeper self)
      : first_pe_(members.front()),
        span_(members.back() - first_pe_ + 1),
        self_(self),
        by_pe_(span_),
        opened_(members.size()) {}

  void add(Pe peer, Fastbox& outgoing, Fastbox& incoming, Sleeper sleeper) {
    FastboxPair& pair = pairs_.emplace_back(peer, outgoing, incoming, sleeper);
    opened_.at(count_) = &pair;
    by_pe_[peer - first_pe_] = &pair;
    ++count_;
  }

  /// Null for a PE that has none, so far.
  [[nodiscard]] FastboxPair* find(Pe pe) const noexcept {
    return pe - first_pe_ < span_ ? by_pe_[pe - first_pe_].load() : nullptr;
  }
  [[nodiscard]] std::span<FastboxPair* const> all() const noexcept {
    return std::span(opened_).first(count_);
  }

  [[nodiscard]] bool has_command() const noexcept {
    for (const FastboxPair* pair : all()) {  // NOLINT(*-use-anyofallof): that is not inlined
      if (pair->has_command()) return true;
    }
    return false;
  }

  /// Between these calls, which may be nested, the lamella's poll delivers the commands here too.
  /// Otherwise nobody looks, so the thread that waits for one is the first to see it.
  void begin_expecting() noexcept {
    ++expecting_;
    // Its sender may have woken this PE in vain.
    if (self_.asleep && has_expected_command()) self_.doorbell.ring();
  }
  void end_expecting() noexcept { --expecting_; }

  [[nodiscard]] bool has_expected_command() const noexcept {
    return expecting_ != 0 && has_command();
  }

  /// False when there was nothing.
  bool deliver(CommandSink& sink) const {
    if (expecting_ == 0) return false;
    bool any = false;
    for (FastboxPair* const pair : all()) {
      const auto pass_on = [&](std::uint16_t header, Bytes payload) {
        sink.on_command(pair->peer, header, payload);
        return true;
      };
      while (pair->has_command()) any |= pair->receive(pass_on);
    }
    return any;
  }

 private:
  const Pe first_pe_;
  const std::size_t span_;
  const Sleeper self_;
  std::deque<FastboxPair> pairs_;
  std::vector<std::atomic<FastboxPair*>> by_pe_;  // from the host's first
  std::vector<FastboxPair*> opened_;              // with room for all, as any thread may look
  std::atomic<std::size_t> count_{0};
  std::atomic<std::size_t> expecting_{0};
};

}  // namespace lamellar::detail
