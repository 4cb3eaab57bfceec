#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/network.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// Reaches the PEs of this host over shared memory, and the rest over a network.
class MuxLamella final : public Lamella, private NotifyingPutter {
 public:
  /// `near` reaches `near_pes`; both are empty where the network carries everything.
  MuxLamella(std::unique_ptr<Lamella> near, std::span<const Pe> near_pes,
             std::unique_ptr<NetworkLamella> far, std::size_t num_pes, const Doorbell& doorbell);

  std::unique_ptr<Segment> expose(const HeapBlock& block) override;
  std::byte* map(Pe pe, std::string_view key) override;
  bool transfer(const Transfer& transfer, Completion& completion) override;
  bool send(Pe pe, std::uint64_t header, Bytes payload) override;
  [[nodiscard]] Capabilities capabilities(Pe pe) noexcept override;

  bool poll(CommandSink& sink) override;
  [[nodiscard]] bool may_have_work() const noexcept override {
    return uses_far_ || near_->may_have_work();
  }
  Rest arm() override;
  void disarm() noexcept override;
  [[nodiscard]] int descriptor() const noexcept override {
    return uses_far_ ? far_->descriptor() : -1;
  }
  bool drain() override { return far_->drain(); }
  void add_counters(Stats& stats) const noexcept override;

 private:
  void put_notify(const PrivateBytes& bytes, Completion& completion, std::uint64_t header,
                  const CompletionData& payload) override;
  void wake_sleeper() noexcept;

  const std::unique_ptr<Lamella> near_;
  const std::unique_ptr<NetworkLamella> far_;
  const Doorbell& doorbell_;
  const bool uses_far_;
  std::vector<bool> is_near_;
  bool armed_ = false;
  Stats counters_;
};

}  // namespace lamellar::detail
