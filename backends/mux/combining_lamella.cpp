#include "backends/mux/combining_lamella.hpp"

#include <algorithm>
#include <atomic>

#include "lib/support/causality.hpp"

namespace lamellar::detail {

bool CombiningLamella::send(Pe pe, std::uint64_t header, Bytes payload) {
  calls_.on_command(pe, header, payload);
  return true;
}

bool CombiningLamella::transfer(const Transfer& transfer, Completion& completion) {
  calls_.push({transfer, &completion});
  return true;
}

Capabilities CombiningLamella::capabilities(Pe pe) noexcept {
  Capabilities all = network_->capabilities(pe);
  if (all.putter != nullptr) all.putter = this;
  return all;
}

void CombiningLamella::put_notify(const PrivateBytes& bytes, Completion& completion,
                                  std::uint64_t header, const CompletionData& payload) {
  calls_.push({PutNotify{bytes, header, payload}, &completion});
}

NetworkAtomics* CombiningLamella::atomics() {
  return network_->atomics() != nullptr ? static_cast<NetworkAtomics*>(this) : nullptr;
}

std::unique_ptr<Segment> CombiningLamella::expose_words(const HeapBlock& block) {
  return network_->atomics()->expose_words(block);
}

void CombiningLamella::start(const RemoteAtomic& atomic, Completion& completion) {
  calls_.push({atomic, &completion});
}

/// After a call has been queued, and after the lock has been let go. Its calls have woken any
/// sleeper, so what it leaves is made by that, by the next sender or by the progress thread.
void CombiningLamella::combine() {
  for (int turns = 0; turns < most_turns;) {
    // With it, either the holder sees the call or its caller sees the lock free.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (calls_.empty() || !lock_.try_lock()) return;
    if (enter()) ++turns;
    leave();
  }
}

/// Makes the calls that are queued. False when there were none.
bool CombiningLamella::enter() {
  struct Sender final : CommandSink {
    explicit Sender(Port& port) : port(port) {}
    void on_command(Pe pe, std::uint64_t header, Bytes payload) override {
      port.send(pe, header, payload);
    }

    Port& port;
  } sender(port_);
  causality::after_receiving();
  return calls_.deliver(sender, [this](const Call& call) {
    lock_.assert_held();
    make(call);
  });
}

void CombiningLamella::leave() noexcept {
  causality::before_sending();
  lock_.unlock();
}

void CombiningLamella::make(const Call& call) {
  Proxy& proxy =
      spare_proxies_.empty() ? proxies_.emplace_back(*this) : *spare_proxies_.pop_front();
  proxy.completion = call.completion;
  if (const auto* transfer = std::get_if<Transfer>(&call.operation)) {
    port_.transfer(*transfer, proxy);
  } else if (const auto* put = std::get_if<PutNotify>(&call.operation)) {
    network_->capabilities(put->bytes.pe)
        .putter->put_notify(put->bytes, proxy, put->header, put->payload);
  } else {
    network_->atomics()->start(std::get<RemoteAtomic>(call.operation), proxy);
  }
}

void CombiningLamella::Proxy::on_complete() noexcept LAMELLAR_NO_THREAD_SAFETY_ANALYSIS {
  owner.news_.push(completion);
  owner.spare_proxies_.push_front(*this);
}

bool CombiningLamella::progress() {
  if (!lock_.try_lock()) return false;
  enter();
  bool any = network_->poll(news_);
  if (port_.must_retry()) any |= port_.retry();
  leave();
  combine();
  return any;
}

bool CombiningLamella::poll(CommandSink& sink) {
  return news_.deliver(sink, [](Completion* completion) { completion->on_complete(); });
}

void CombiningLamella::prepare_to_arm() {
  network_->prepare_to_arm();
  lock_.lock();
  enter();
  rest_ = std::min(network_->arm(), port_.must_retry() ? Rest::brief : Rest::sound);
  descriptors_ = network_->descriptors();
  leave();
  combine();
}

Path CombiningLamella::path_to(Pe pe) {
  lock_.lock();
  enter();
  Path path = network_->path_to(pe);
  leave();
  combine();
  return path;
}

bool CombiningLamella::drain() {
  lock_.lock();
  enter();
  const bool is_drained = !port_.must_retry() && network_->drain() && news_.empty();
  leave();
  combine();
  return is_drained;
}

}  // namespace lamellar::detail
