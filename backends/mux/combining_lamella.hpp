#pragma once

#include <deque>
#include <memory>
#include <variant>

#include <lamellar/detail/support/intrusive_queue.hpp>

#include "backends/mux/shared_command_buffer.hpp"
#include "backends/port.hpp"

namespace lamellar::detail {

/// Keeps the calls of a network, which may be system calls, from under its caller's lock.
///
/// It refuses nothing, and only queues. In `flush` and `progress` a thread tries the network's own
/// lock. If it gets that it makes the calls of all, and if not it leaves its own to the holder, as
/// in flat combining. What arrives is queued for `poll`.
///
/// A holder that meets an error keeps the lock for good, and no other thread touches the network
/// again.
class CombiningLamella final : public Lamella, private NotifyingPutter, private NetworkAtomics {
 public:
  /// How often a thread goes back for the calls of others. It may hold locks that they need.
  static constexpr int most_turns = 4;

  /// The network must allow `disarm` beside any other call.
  explicit CombiningLamella(std::unique_ptr<Lamella> network)
      : network_(std::move(network)), port_(*network_) {}

  std::unique_ptr<Segment> expose(const HeapBlock& block) override {
    return network_->expose(block);
  }
  std::unique_ptr<Segment> register_local(std::span<std::byte> bytes,
                                          Transfer::Direction direction) override {
    return network_->register_local(bytes, direction);
  }
  [[nodiscard]] NetworkAtomics* atomics() override;
  [[nodiscard]] Path path_to(Pe pe) override;
  bool transfer(const Transfer& transfer, Completion& completion) override;
  bool send(Pe pe, std::uint64_t header, Bytes payload) override;
  [[nodiscard]] Capabilities capabilities(Pe pe) noexcept override;

  void flush() override {
    if (!calls_.empty()) combine();
  }
  bool progress() override;
  bool poll(CommandSink& sink) override;
  [[nodiscard]] bool may_have_work() const noexcept override { return !news_.empty(); }
  void prepare_to_arm() override;
  Rest arm() override { return news_.empty() && calls_.empty() ? rest_ : Rest::none; }
  void disarm() noexcept override { network_->disarm(); }
  [[nodiscard]] Descriptors descriptors() const noexcept override { return descriptors_; }
  bool drain() override;

 private:
  struct PutNotify {
    PrivateBytes bytes;
    std::uint64_t header;
    CompletionData payload;
  };

  struct Call {
    std::variant<Transfer, PutNotify, RemoteAtomic> operation;
    Completion* completion;
  };

  /// Stands in for a caller's completion, which must wait for `poll`.
  struct Proxy final : Completion {
    explicit Proxy(CombiningLamella& owner) : owner(owner) {}
    void on_complete() noexcept override;

    CombiningLamella& owner;
    Completion* completion = nullptr;
    Proxy* next = nullptr;
  };

  void put_notify(const PrivateBytes& bytes, Completion& completion, std::uint64_t header,
                  const CompletionData& payload) override;
  std::unique_ptr<Segment> expose_words(const HeapBlock& block) override;
  void start(const RemoteAtomic& atomic, Completion& completion) override;

  void combine();
  bool enter() LAMELLAR_REQUIRES(lock_);
  void leave() noexcept LAMELLAR_RELEASE(lock_);
  void make(const Call& call) LAMELLAR_REQUIRES(lock_);

  SharedCommandBuffer<Call> calls_;
  SharedCommandBuffer<Completion*> news_;

  alignas(64) SpinLock lock_{LockRank::network};
  std::deque<Proxy> proxies_ LAMELLAR_GUARDED_BY(lock_);
  IntrusiveQueue<Proxy> spare_proxies_ LAMELLAR_GUARDED_BY(lock_);
  // After those, as a network that closes may still complete what it has.
  alignas(64) const std::unique_ptr<Lamella> network_;
  Port port_ LAMELLAR_GUARDED_BY(lock_);

  // Of the thread that is about to sleep.
  Rest rest_ = Rest::none;
  Descriptors descriptors_{-1, -1};
};

}  // namespace lamellar::detail
