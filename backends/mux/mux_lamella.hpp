#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/mux/address_book.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// Reaches the PEs of this host over shared memory, and the rest over a network.
class MuxLamella final : public Lamella, private NotifyingPutter, private CommandSink {
 public:
  /// `near` reaches `near_pes`; both are empty where the network carries everything.
  MuxLamella(std::unique_ptr<Lamella> near, std::span<const Pe> near_pes,
             std::unique_ptr<NetworkLamella> far, const Grid& grid, Pe my_pe,
             const Doorbell& doorbell);

  /// At start-up: the network address of a PE. Those of its neighbours on the grid are needed.
  void connect(Pe pe, std::string address) { addresses_.add(pe, std::move(address)); }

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
  [[nodiscard]] Descriptors descriptors() const noexcept override {
    return {near_ ? near_->descriptors()[0] : -1, uses_far_ ? far_->descriptors()[0] : -1};
  }
  bool drain() override { return !addresses_.is_busy() && waiting_puts_.empty() && far_->drain(); }
  void add_counters(Stats& stats) const noexcept override;

 private:
  /// A put_notify, which cannot be refused, to a PE whose address has yet to come.
  struct WaitingPut {
    PrivateBytes bytes;
    Completion* completion;
    std::uint64_t header;
    CompletionData payload;
  };

  void put_notify(const PrivateBytes& bytes, Completion& completion, std::uint64_t header,
                  const CompletionData& payload) override;
  void on_command(Pe source, std::uint64_t header, Bytes payload) override;
  void wake_sleeper() noexcept;

  const std::unique_ptr<Lamella> near_;
  const std::unique_ptr<NetworkLamella> far_;
  const Doorbell& doorbell_;
  const bool uses_far_;
  std::vector<bool> is_near_;
  AddressBook addresses_;
  std::vector<WaitingPut> waiting_puts_;
  CommandSink* sink_ = nullptr;  // during a poll
  bool armed_ = false;
  Stats counters_;
};

}  // namespace lamellar::detail
