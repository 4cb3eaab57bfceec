#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "backends/mapped_lamella.hpp"
#include "backends/shmem/process_memory.hpp"
#include "backends/shmem/ring.hpp"
#include "lib/bootstrap/host_star.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// Joins the PEs of one host. Each has a mailbox with one ring for every sender, and hands the
/// others that mailbox, its heap and its doorbell as descriptors, so nothing outlives the job.
class ShmemLamella final : public MappedLamella {
 public:
  /// Collective over the star's members, which are the only PEs that it can reach.
  ShmemLamella(HostStar& star, const Heap& heap, const Doorbell& doorbell);

  bool send(Pe pe, std::uint64_t header, Bytes payload) override;
  [[nodiscard]] Capabilities capabilities(Pe /*pe*/) noexcept override {
    return {.copier = memory_.is_open() ? &memory_ : nullptr};
  }

  bool poll(CommandSink& sink) override;
  [[nodiscard]] bool may_have_work() const noexcept override;
  Rest arm() override;
  void disarm() noexcept override;
  void add_counters(Stats& stats) const noexcept override { stats.shmem_commands += commands_; }

 private:
  struct Peer {
    Mapping mailbox;
    RingWriter writer;
    Doorbell doorbell;
    UniqueFd heap_file;
    std::map<std::uint64_t, Mapping> pools;  // by offset, mapped on first use
  };

  struct Source {
    Pe pe = 0;
    RingReader reader;
  };

  std::byte* address(Pe pe, const HeapPlace& place) override;

  const Pe my_pe_;
  const Heap& heap_;
  ProcessMemory memory_;
  std::vector<std::unique_ptr<Peer>> peers_;  // by PE; null for those on other hosts
  std::vector<Source> sources_;
  std::uint64_t commands_ = 0;
};

}  // namespace lamellar::detail
