#pragma once

#include <atomic>
#include <cstdint>

#include "backends/command_buffer.hpp"
#include "backends/mapped_lamella.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// Carries a PE's commands to itself, through private memory.
class LocalLamella final : public MappedLamella {
 public:
  LocalLamella(Pe my_pe, const Heap& heap, const Doorbell& doorbell)
      : my_pe_(my_pe), heap_(heap), doorbell_(doorbell) {}

  bool send(Pe pe, std::uint64_t header, Bytes payload) override;
  bool poll(CommandSink& sink) override;
  [[nodiscard]] bool may_have_work() const noexcept override {
    return pending_.load(std::memory_order_relaxed);
  }
  Rest arm() override;
  void disarm() noexcept override { armed_ = false; }

 private:
  std::byte* map_block(Pe /*pe*/, const HeapPlace& place) override { return heap_.address(place); }

  const Pe my_pe_;
  const Heap& heap_;
  const Doorbell& doorbell_;
  CommandBuffer commands_;
  // Relaxed is enough for this hint, as the commands are read under the caller's lock.
  std::atomic<bool> pending_{false};
  bool armed_ = false;
};

}  // namespace lamellar::detail
