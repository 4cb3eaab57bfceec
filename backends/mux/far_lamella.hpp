#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/mux/address_book.hpp"
#include "backends/mux/refusal_watch.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// A network with what no plug-in has: it finds addresses on first use, adds the card's atomics,
/// and says when a peer is out of reach. Any thread may call `disarm` at any time.
class FarLamella final : public Lamella,
                         private NotifyingPutter,
                         private NetworkAtomics,
                         private CommandSink {
 public:
  struct Network {
    std::unique_ptr<NetworkLamella> lamella;
    /// Opens a device's atomics, when they are first asked for.
    std::function<std::unique_ptr<CardAtomics>(const std::string&)> open_atomics;
    Seconds timeout;     ///< For a link that is down, and for a RefusalWatch; 0 for none.
    std::string advice;  ///< What to try when a PE cannot be reached.
  };

  FarLamella(Network network, const Grid& grid, Pe my_pe, const Doorbell& doorbell);

  /// At start-up: the network address of a PE. Those of its neighbours on the grid are needed.
  void connect(Pe pe, std::string address) { addresses_.add(pe, std::move(address)); }

  /// At start-up: asks a PE for an answer, which it gives whenever it polls.
  void ping(Pe pe) { pings_.emplace_back(pe, ping_header); }
  [[nodiscard]] bool has_pong() const noexcept { return device_.has_value(); }

  std::unique_ptr<Segment> expose(const HeapBlock& block) override {
    return network_->expose(block);
  }
  std::unique_ptr<Segment> register_local(std::span<std::byte> bytes,
                                          Transfer::Direction direction) override {
    return network_->register_local(bytes, direction);
  }
  [[nodiscard]] NetworkAtomics* atomics() override;
  /// For a PE whose address has come.
  [[nodiscard]] Path path_to(Pe pe) override { return network_->path_to(pe); }
  bool transfer(const Transfer& transfer, Completion& completion) override;
  bool send(Pe pe, std::uint64_t header, Bytes payload) override;
  [[nodiscard]] Capabilities capabilities(Pe pe) noexcept override;

  bool poll(CommandSink& sink) override;
  void prepare_to_arm() override;
  Rest arm() override;
  void disarm() noexcept override { is_armed_.store(false, std::memory_order_relaxed); }
  [[nodiscard]] Descriptors descriptors() const noexcept override {
    return network_->descriptors();
  }
  bool drain() override { return !has_own_work() && waiting_puts_.empty() && network_->drain(); }

 private:
  // The headers of the commands that are not for the sink differ only in their low 16 bits.
  static constexpr std::uint64_t ping_header = AddressBook::header + 0x100;
  static constexpr std::uint64_t pong_header = AddressBook::header + 0x200;
  static_assert(CardAtomics::header == AddressBook::header + 0x300);

  /// A put_notify, which cannot be refused, to a PE whose address has yet to come.
  struct WaitingPut {
    PrivateBytes bytes;
    Completion* completion;
    std::uint64_t header;
    CompletionData payload;
  };

  void put_notify(const PrivateBytes& bytes, Completion& completion, std::uint64_t header,
                  const CompletionData& payload) override;
  std::unique_ptr<Segment> expose_words(const HeapBlock& block) override;
  void start(const RemoteAtomic& atomic, Completion& completion) override;
  void on_command(Pe source, std::uint64_t header, Bytes payload) override;
  void on_own_command(Pe source, std::uint64_t header, Bytes payload);
  [[nodiscard]] bool has_own_work() const noexcept;
  bool advance_own_work();
  /// Gives `is_accepted` back.
  bool note_outcome(Pe pe, bool is_accepted);
  void wake_sleeper() noexcept;

  const std::unique_ptr<NetworkLamella> network_;
  const Doorbell& doorbell_;
  const std::function<std::unique_ptr<CardAtomics>(const std::string&)> open_atomics_;
  const std::string advice_;
  const Seconds timeout_;
  AddressBook addresses_;
  std::vector<WaitingPut> waiting_puts_;
  RefusalWatch refusals_;
  std::vector<std::pair<Pe, std::uint64_t>> pings_;  // and pongs, yet to be sent
  std::optional<Pe> ponged_;
  std::optional<std::string> device_;  // by which the ping went
  Deadline next_link_check_;
  int times_seen_down_ = 0;

  std::once_flag atomics_opened_;
  std::unique_ptr<CardAtomics> owned_atomics_;
  std::atomic<CardAtomics*> atomics_{nullptr};  // the same, for the thread that polls

  CommandSink* sink_ = nullptr;  // during a poll
  // It is set by a serialised call, and one that misses its clearing only rings in vain.
  std::atomic<bool> is_armed_{false};
};

}  // namespace lamellar::detail
