#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include <lamellar/detail/link/run.hpp>
#include <lamellar/detail/support/checks.hpp>

#include "lib/link/buffer_pool.hpp"

// A batch is a sequence of runs, each a header and then its messages, starting on a multiple of
// 8 bytes. Two batches laid end to end are one, but a control batch is a single run and its pins.
namespace lamellar::detail {

class FastboxPair;

/// Each pair of PEs has three lanes with slots of their own. A follow-up's handler never waits for
/// credit, so no cycle of PEs can block itself.
enum class Lane : std::uint8_t {
  request,    ///< Sent from `main`, a spawned task or a user's thread.
  follow_up,  ///< Sent from a handler, replies included.
  control,    ///< The runtime's own protocols.
};

/// Which part of its route a batch is on. Only the grid has a first and a second hop.
enum class Hop : std::uint8_t { direct, first, second };

/// A lane on one hop. Each has slots of its own between two PEs, so none can block another.
struct VirtualChannel {
  static constexpr std::size_t hops = 3;
  static constexpr std::size_t count = 3 * hops;
  /// The first so many return credit for their eager batches; those of the control lane need none.
  static constexpr std::size_t credited = 2 * hops;

  constexpr VirtualChannel(Lane lane = Lane::request, Hop hop = Hop::direct) noexcept
      : lane(lane), hop(hop) {}

  static constexpr VirtualChannel at(std::size_t index) noexcept {
    return {static_cast<Lane>(index / hops), static_cast<Hop>(index % hops)};
  }
  [[nodiscard]] constexpr std::size_t index() const noexcept {
    return static_cast<std::size_t>(lane) * hops + static_cast<std::size_t>(hop);
  }

  Lane lane;
  Hop hop;
};

template <class T>
struct PerChannel : std::array<T, VirtualChannel::count> {
  T& operator[](VirtualChannel channel) { return this->data()[channel.index()]; }
  const T& operator[](VirtualChannel channel) const { return this->data()[channel.index()]; }
};

struct RunHeader {
  CodeId handler{};  ///< For a service, its number.
  TeamId team : 56;
  RunKind kind : 7;
  bool is_users : 1;  ///< The handler is the program's, not the runtime's.
  Extent extent;      ///< The messages' number and size; zero while the run is open.
};

static_assert(sizeof(RunHeader) == 24);

/// A RunHeader's bytes as plain words, for the paths of lone messages. They stay in registers,
/// while GCC fills and reads the bit-fields in memory.
struct RunWords {
  static_assert(std::endian::native == std::endian::little);
  static constexpr unsigned team_bits = 56;

  static RunWords of(CodeId handler, TeamId team, RunKind kind, bool is_users,
                     Extent extent) noexcept {
    const auto top = static_cast<std::uint64_t>(kind) | (is_users ? 0x80U : 0U);
    return {handler, static_cast<std::uint64_t>(team) | top << team_bits, extent};
  }
  [[gnu::always_inline]] static RunWords read(const std::byte* at) noexcept {
    return {load_bytes<CodeId>(at), load_bytes<std::uint64_t>(at + 8), load_bytes<Extent>(at + 16)};
  }
  [[gnu::always_inline]] void write(std::byte*& at) const noexcept {
    write_fixed(at, handler);
    write_fixed(at, team_and_kind);
    write_fixed(at, extent);
  }

  [[nodiscard]] TeamId team() const noexcept {
    return TeamId{team_and_kind & ((std::uint64_t{1} << team_bits) - 1)};
  }

  CodeId handler;
  std::uint64_t team_and_kind;
  Extent extent;
};

constexpr std::size_t run_aligned(std::size_t offset) noexcept {
  return (offset + 7) & ~std::size_t{7};
}

/// The bytes that a run takes.
constexpr std::size_t run_size(std::size_t body) noexcept {
  return sizeof(RunHeader) + run_aligned(body);
}

/// Calls `visit(header, body)` for each run of a batch.
template <class Visit>
[[gnu::always_inline]] inline void for_each_run(Bytes batch, Visit visit) {
  for (std::size_t at = 0; at < batch.size();) {
    RunHeader header;
    std::memcpy(&header, &batch[at], sizeof header);
    visit(header, batch.subspan(at + sizeof header, header.extent.bytes()));
    at += run_size(header.extent.bytes());
  }
}

constexpr std::size_t pin_run_size(std::size_t pins) noexcept {
  return pins == 0 ? 0 : run_size(pins * sizeof(ObjectId));
}

inline void write_pin_run(std::byte* at, std::span<Pinnable* const> pins) noexcept {
  if (pins.empty()) return;
  const RunHeader header{.team = TeamId::world,
                         .kind = RunKind::pins,
                         .is_users = false,
                         .extent = Extent::of(0, pins.size() * sizeof(ObjectId))};
  write_fixed(at, header);
  for (const Pinnable* object : pins) write_fixed(at, object->id());
}

/// Names runs that a thread cannot start yet: those of one handler or, with `all_users`, those of
/// all the program's handlers.
struct RunFilter {
  static constexpr CodeId all_users{};

  [[nodiscard]] bool matches(const RunHeader& run) const noexcept {
    return run.is_users && (handler == all_users || handler == run.handler);
  }
  auto operator<=>(const RunFilter&) const = default;

  CodeId handler = all_users;
};

/// A batch that has arrived.
struct Batch {
  // Set by the command queue.
  Pe source = 0;  ///< The PE that it came from last. The parcels of a bundle name their origins.
  Lane lane = Lane::request;
  Hop hop = Hop::direct;
  Bytes bytes;
  std::uint64_t ticket = 0;        ///< The sender's name for its buffer; 0 for an eager batch.
  FastboxPair* fastbox = nullptr;  ///< If it was put off from one, and so has no slot.
  BufferPtr fetched;
  std::vector<std::byte> eager;  ///< Holds the bytes of an eager batch. It is kept when recycled.

  // Where its runs were copied out of another batch, to be run later.
  std::vector<std::byte> copy;
  RunFilter copied_by;

  // Kept by whoever runs it. One fiber reads it at a time, and leaves here how far it got.
  struct Cursor {
    RunHeader run{};
    Pe origin = 0;
    std::size_t at = 0;
    std::size_t run_end = 0;
    std::uint64_t left_in_run = 0;
  };
  Cursor cursor;
  std::uint64_t unread = 0;  ///< Messages.
  bool opened = false;
  // A holder that leaves releases its use of the batch, and the last acquires them all. Setting and
  // adding are relaxed, as the batch reaches another thread only under the channel's lock.
  std::atomic<std::uint32_t> holders{0};  ///< Fibers with a handler from it, and the inbox.
  std::vector<Pin> pins;
  std::vector<RunFilter> copied_out;  ///< The runs that match are skipped.
  Batch* next = nullptr;
  std::size_t place = 0;  ///< Among those that the command queue owns.
};

}  // namespace lamellar::detail
