#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/lamella.hpp"

namespace lamellar::detail {

/// Reaches the PEs of this host over shared memory, and the rest over a network.
class MuxLamella final : public Lamella, private NotifyingPutter, private Lender {
 public:
  /// `near` reaches `near_pes`; both are empty where the network carries everything.
  MuxLamella(std::unique_ptr<Lamella> near, std::span<const Pe> near_pes,
             std::unique_ptr<Lamella> far, std::size_t num_pes);

  /// Takes the path to one distant PE for that to all. It comes before any other thread's call.
  void note_usual_path(const Path& path) { uses_sockets_ = runs_on_sockets(path); }

  std::unique_ptr<Segment> expose(const HeapBlock& block) override;
  std::unique_ptr<Segment> expose_within_host(const HeapBlock& block) override;
  std::unique_ptr<Segment> register_local(std::span<std::byte> bytes,
                                          Transfer::Direction direction) override;
  [[nodiscard]] bool registers_memory() const noexcept override { return true; }
  [[nodiscard]] bool has_network() const noexcept override { return true; }
  [[nodiscard]] bool uses_sockets() const noexcept override { return uses_sockets_; }
  [[nodiscard]] NetworkAtomics* atomics() override { return far_->atomics(); }
  [[nodiscard]] Path path_to(Pe pe) override;
  std::byte* map(Pe pe, std::string_view key) override;
  std::byte* map_block(Pe pe, const HeapPlace& place) override;
  bool transfer(const Transfer& transfer, Completion& completion) override;
  bool send(Pe pe, std::uint64_t header, Bytes payload) override;
  [[nodiscard]] Capabilities capabilities(Pe pe) noexcept override;
  [[nodiscard]] Fastboxes* fastboxes(FastboxUse use) noexcept override {
    return near_ ? near_->fastboxes(use) : nullptr;
  }

  void flush() override { far_->flush(); }
  bool progress() override { return far_->progress(); }
  bool poll(CommandSink& sink) override;
  [[nodiscard]] bool may_have_work() const noexcept override {
    return far_->may_have_work() || (near_ && near_->may_have_work());
  }
  void prepare_to_arm() override;
  Rest arm() override;
  void disarm() noexcept override;
  [[nodiscard]] Descriptors descriptors() const noexcept override {
    return {near_ ? near_->descriptors()[0] : -1, far_->descriptors()[0]};
  }
  bool drain() override { return far_->drain(); }
  void add_counters(Stats& stats) const noexcept override;

 private:
  void put_notify(const PrivateBytes& bytes, Completion& completion, std::uint64_t header,
                  const CompletionData& payload) override;
  std::unique_ptr<Segment> lend(std::span<std::byte> bytes) override;

  const std::unique_ptr<Lamella> near_;
  const std::unique_ptr<Lamella> far_;
  std::vector<bool> is_near_;
  bool uses_sockets_ = false;

  // Off the line that idle threads read.
  alignas(64) std::uint64_t network_commands_ = 0;
  std::uint64_t network_transfer_bytes_ = 0;
};

}  // namespace lamellar::detail
