#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/mapped_lamella.hpp"
#include "backends/shmem/mailboxes.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// Joins the PEs of one host, by a ring from each to each other that it sends to.
///
/// Before its first command to a peer, a PE greets it: it hands over its heap and its doorbell as
/// descriptors, on the peer's Unix socket. The peer greets back, and starts to read that ring.
class ShmemLamella final : public MappedLamella {
 public:
  /// Collective over `members`, which are the only PEs that it can reach. `name` is the same on
  /// all of them, and no other job's.
  ShmemLamella(const std::string& name, const std::vector<Pe>& members, Pe my_pe, Seconds timeout,
               const Heap& heap, const Doorbell& doorbell)
      : ShmemLamella(name, HostStar(name, members, my_pe, timeout), heap, doorbell) {}

  bool send(Pe pe, std::uint64_t header, Bytes payload) override;
  [[nodiscard]] Capabilities capabilities(Pe /*pe*/) noexcept override {
    return {.copier = memory_.is_open() ? &memory_ : nullptr, .maps_heap = true};
  }
  std::byte* map_block(Pe pe, const HeapPlace& place) override;

  [[nodiscard]] Fastboxes* fastboxes(FastboxUse use) noexcept override {
    return use == FastboxUse::steps ? &steps_ : &calls_;
  }

  bool poll(CommandSink& sink) override;
  [[nodiscard]] bool may_have_work() const noexcept override;
  void prepare_to_arm() override;
  Rest arm() override;
  void disarm() noexcept override;
  [[nodiscard]] Descriptors descriptors() const noexcept override {
    return {listener_.readable().fd, -1};
  }
  void add_counters(Stats& stats) const noexcept override;

 private:
  struct Peer {
    Mailboxes::Head& head;
    Mapping outgoing;
    RingWriter writer{};
    bool is_greeted = false;
    // From its greeting.
    std::optional<Mapping> incoming{};
    std::optional<Doorbell> doorbell{};
    UniqueFd heap_file{};
    std::map<std::uint64_t, Mapping> pools{};  // by offset, mapped on first use
  };

  struct Source {
    Pe pe = 0;
    RingReader reader;
  };

  ShmemLamella(std::string name, HostStar&& star, const Heap& heap, const Doorbell& doorbell);

  [[nodiscard]] std::size_t index_of(Pe pe) const noexcept;
  [[nodiscard]] std::string socket_name(Pe pe) const;
  [[nodiscard]] PacketSocket listen() const;
  Peer& peer(Pe pe);
  bool greet(Pe pe);
  void read_greetings();
  bool read_greeting(const PacketSocket& caller);
  void add_source(Pe pe, UniqueFd doorbell, UniqueFd heap_file);
  void open_fastboxes(Pe pe);
  void wake(Peer& peer);
  /// Both counts can be relaxed, as the greetings themselves come through the kernel. Where one
  /// must not be missed, the fence in `arm` or the acquire in `send` comes first.
  [[nodiscard]] bool has_greetings() const noexcept {
    return own_head_.greetings.load(std::memory_order_relaxed) !=
           greetings_seen_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] std::size_t num_sources() const noexcept {
    return num_sources_.load(std::memory_order_acquire);
  }

  const std::string name_;
  const std::vector<Pe> members_;
  const Pe first_pe_;
  const Pe my_pe_;
  const Heap& heap_;
  const Doorbell& doorbell_;
  const PacketSocket listener_;
  const Mailboxes mailboxes_;
  Mailboxes::Head& own_head_;
  ProcessMemory memory_;

  std::vector<std::unique_ptr<Peer>> peers_;  // by PE from the host's first; made on first use
  std::vector<Source> sources_;               // with room for all, as any thread may look
  // Its release publishes a new source to the threads that look without a lock.
  std::atomic<std::size_t> num_sources_{0};
  Fastboxes steps_;
  Fastboxes calls_;

  std::atomic<std::uint32_t> greetings_seen_{0};
  bool has_caller_ = false;            // for the thread that is about to sleep
  std::vector<PacketSocket> callers_;  // connected, and yet to send their greeting
  std::vector<Pe> to_greet_;           // whose own greeting could not be returned at once
  Deadline next_greeting_;
  Clock::duration back_off_{};
  std::uint64_t commands_ = 0;
};

}  // namespace lamellar::detail
