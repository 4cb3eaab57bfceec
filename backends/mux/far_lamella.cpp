#include "backends/mux/far_lamella.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "backends/cards.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {

FarLamella::FarLamella(Network network, const Grid& grid, Pe my_pe, const Doorbell& doorbell)
    : network_(std::move(network.lamella)),
      doorbell_(doorbell),
      open_atomics_(std::move(network.open_atomics)),
      advice_(std::move(network.advice)),
      timeout_(network.timeout),
      addresses_(grid, my_pe, *network_),
      refusals_(network.timeout) {}

NetworkAtomics* FarLamella::atomics() {
  std::call_once(atomics_opened_, [this] {
    owned_atomics_ = open_atomics_(device_.value_or(""));
    atomics_ = owned_atomics_.get();
  });
  return owned_atomics_ ? static_cast<NetworkAtomics*>(this) : nullptr;
}

std::unique_ptr<Segment> FarLamella::expose_words(const HeapBlock& block) {
  return owned_atomics_->expose_words(block);
}

void FarLamella::start(const RemoteAtomic& atomic, Completion& completion) {
  wake_sleeper();
  owned_atomics_->start(atomic, completion);
}

bool FarLamella::transfer(const Transfer& transfer, Completion& completion) {
  wake_sleeper();
  return addresses_.knows_or_asks(transfer.pe) &&
         note_outcome(transfer.pe, network_->transfer(transfer, completion));
}

bool FarLamella::send(Pe pe, std::uint64_t header, Bytes payload) {
  wake_sleeper();
  return addresses_.knows_or_asks(pe) && note_outcome(pe, network_->send(pe, header, payload));
}

bool FarLamella::note_outcome(Pe pe, bool is_accepted) {
  if (is_accepted) [[likely]] {
    refusals_.note_accepted(pe);
  } else if (const auto verdict = refusals_.note_refused(pe, Clock::now())) {
    const std::string text = fmt::format(
        "{} has taken nothing for PE {} in {:.0f} s (LAMELLAR_STARTUP_TIMEOUT): either it cannot "
        "connect, or all of that PE's threads are in long handlers; {}",
        describe(path_to(pe)), pe, verdict->waited.count(), advice_);
    if (verdict->is_lost) throw Error(text);
    log(LogLevel::warn, text);
  }
  return is_accepted;
}

Capabilities FarLamella::capabilities(Pe pe) noexcept {
  Capabilities all = network_->capabilities(pe);
  if (all.putter != nullptr) all.putter = this;
  return all;
}

void FarLamella::put_notify(const PrivateBytes& bytes, Completion& completion, std::uint64_t header,
                            const CompletionData& payload) {
  wake_sleeper();
  if (!addresses_.knows_or_asks(bytes.pe))
    return waiting_puts_.push_back({bytes, &completion, header, payload});
  network_->capabilities(bytes.pe).putter->put_notify(bytes, completion, header, payload);
}

// What a network has accepted may need polling that no event will ask for, and its promise to wake
// the sleeper was made before this operation.
void FarLamella::wake_sleeper() noexcept {
  if (!is_armed_.load(std::memory_order_relaxed)) return;
  disarm();
  doorbell_.ring();
}

bool FarLamella::poll(CommandSink& sink) {
  sink_ = &sink;
  const bool any = network_->poll(*this);
  return (has_own_work() && advance_own_work()) || any;
}

bool FarLamella::has_own_work() const noexcept {
  const CardAtomics* const atomics = atomics_;
  return addresses_.is_busy() || !pings_.empty() || ponged_ ||
         (atomics != nullptr && atomics->is_busy());
}

bool FarLamella::advance_own_work() {
  addresses_.advance(*this);
  for (const WaitingPut& put : std::exchange(waiting_puts_, {}))
    put_notify(put.bytes, *put.completion, put.header, put.payload);
  std::erase_if(pings_, [this](const auto& ping) { return send(ping.first, ping.second, {}); });
  if (const std::optional<Pe> pe = std::exchange(ponged_, {})) device_ = path_to(*pe).device;
  CardAtomics* const atomics = atomics_;
  return atomics != nullptr && atomics->poll(*this);
}

void FarLamella::on_command(Pe source, std::uint64_t header, Bytes payload) {
  if (header >> 16 == AddressBook::header >> 16 && (header & 0xff) == 0xff) [[unlikely]] {
    return on_own_command(source, header, payload);
  }
  sink_->on_command(source, header, payload);
}

void FarLamella::on_own_command(Pe source, std::uint64_t header, Bytes payload) {
  if (header == AddressBook::header) addresses_.on_command(source, payload);
  if (header == ping_header) pings_.emplace_back(source, pong_header);
  if (header == pong_header) ponged_ = source;
  if (header == CardAtomics::header) atomics_.load()->on_command(source, payload);
}

// It checks the link. A card may retry for ever, and RxM drops the error of a message that it was
// given to inject.
void FarLamella::prepare_to_arm() {
  constexpr int checks_in_timeout = 4;
  if (timeout_ == Seconds{} || !device_ || Clock::now() < next_link_check_) return;
  next_link_check_ = deadline_after(timeout_ / checks_in_timeout);
  times_seen_down_ = is_link_down(*device_) ? times_seen_down_ + 1 : 0;
  if (times_seen_down_ == 1) log(LogLevel::warn, fmt::format("the link of {} is down", *device_));
  if (times_seen_down_ > checks_in_timeout) {
    throw Error(fmt::format("the link of {} has been down for {} s (LAMELLAR_STARTUP_TIMEOUT)",
                            *device_, timeout_.count()));
  }
}

// No network is trusted to wake a sleeper: UCX loses wake-ups while it connects, for one.
Lamella::Rest FarLamella::arm() {
  is_armed_.store(true, std::memory_order_relaxed);
  const Rest rest = network_->arm();
  return std::min(rest, has_own_work() ? Rest::brief : Rest::light);
}

}  // namespace lamellar::detail
