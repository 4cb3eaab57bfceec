#include "backends/mux/mux_lamella.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "backends/cards.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

/// One block as both lamellae expose it. Its key is the size of the near key, and then both keys.
struct MuxSegment final : Segment {
  MuxSegment(std::byte* data, std::unique_ptr<Segment> near, std::unique_ptr<Segment> far)
      : Segment(data, join_keys(near ? near->key() : "", far ? far->key() : "")),
        near(std::move(near)),
        far(std::move(far)) {}

  static std::string join_keys(std::string_view near, std::string_view far) {
    if (1 + near.size() + far.size() > max_key_size) {
      throw Error("the network's memory keys take " + std::to_string(far.size()) +
                  " bytes, which is too many; let it use fewer devices");
    }
    return std::string(1, static_cast<char>(near.size())).append(near).append(far);
  }

  static std::string_view part_of(std::string_view key, bool near) {
    const auto near_size = static_cast<unsigned char>(key.front());
    return near ? key.substr(1, near_size) : key.substr(1 + near_size);
  }

  std::unique_ptr<Segment> near;
  std::unique_ptr<Segment> far;
};

}  // namespace

MuxLamella::MuxLamella(std::unique_ptr<Lamella> near, std::span<const Pe> near_pes, Network far,
                       const Grid& grid, Pe my_pe, const Doorbell& doorbell)
    : near_(std::move(near)),
      far_(std::move(far.lamella)),
      doorbell_(doorbell),
      open_atomics_(std::move(far.open_atomics)),
      advice_(std::move(far.advice)),
      timeout_(far.timeout),
      is_near_(grid.num_pes()),
      addresses_(grid, my_pe, *far_),
      refusals_(far.timeout) {
  for (const Pe pe : near_pes) is_near_[pe] = true;
}

std::unique_ptr<Segment> MuxLamella::expose(const HeapBlock& block) {
  return std::make_unique<MuxSegment>(block.data(), near_ ? near_->expose(block) : nullptr,
                                      far_->expose(block));
}

std::unique_ptr<Segment> MuxLamella::register_local(std::span<std::byte> bytes,
                                                    Transfer::Direction direction) {
  return std::make_unique<MuxSegment>(bytes.data(),
                                      near_ ? near_->register_local(bytes, direction) : nullptr,
                                      far_->register_local(bytes, direction));
}

NetworkAtomics* MuxLamella::atomics() {
  std::call_once(atomics_opened_, [this] {
    owned_atomics_ = open_atomics_(device_.value_or(""));
    atomics_ = owned_atomics_.get();
  });
  return owned_atomics_ ? static_cast<NetworkAtomics*>(this) : nullptr;
}

std::unique_ptr<Segment> MuxLamella::expose_words(const HeapBlock& block) {
  return owned_atomics_->expose_words(block);
}

void MuxLamella::start(const RemoteAtomic& atomic, Completion& completion) {
  wake_sleeper();
  owned_atomics_->start(atomic, completion);
}

Path MuxLamella::path_to(Pe pe) { return is_near_[pe] ? near_->path_to(pe) : far_->path_to(pe); }

std::byte* MuxLamella::map(Pe pe, std::string_view key) {
  return is_near_[pe] ? near_->map(pe, MuxSegment::part_of(key, true)) : nullptr;
}

std::byte* MuxLamella::map_block(Pe pe, const HeapPlace& place) {
  return is_near_[pe] ? near_->map_block(pe, place) : nullptr;
}

bool MuxLamella::transfer(const Transfer& transfer, Completion& completion) {
  const bool near = is_near_[transfer.pe];
  const auto& local = static_cast<const MuxSegment&>(*transfer.local);
  Transfer routed = transfer;
  routed.remote_key = MuxSegment::part_of(transfer.remote_key, near);
  routed.local = (near ? local.near : local.far).get();
  if (near) return near_->transfer(routed, completion);
  wake_sleeper();
  if (!addresses_.knows_or_asks(transfer.pe) ||
      !note_outcome(transfer.pe, far_->transfer(routed, completion)))
    return false;
  counters_.network_transfer_bytes += transfer.size;
  return true;
}

bool MuxLamella::send(Pe pe, std::uint64_t header, Bytes payload) {
  if (is_near_[pe]) return near_->send(pe, header, payload);
  wake_sleeper();
  if (!addresses_.knows_or_asks(pe) || !note_outcome(pe, far_->send(pe, header, payload)))
    return false;
  ++counters_.network_commands;
  return true;
}

bool MuxLamella::note_outcome(Pe pe, bool is_accepted) {
  if (is_accepted) [[likely]] {
    refusals_.note_accepted(pe);
  } else if (const auto verdict = refusals_.note_refused(pe, Clock::now())) {
    const std::string text = fmt::format(
        "{} has taken nothing for PE {} in {:.0f} s (LAMELLAR_STARTUP_TIMEOUT): either it cannot "
        "connect, or all of that PE's threads are in long handlers; {}",
        describe(far_->path_to(pe)), pe, verdict->waited.count(), advice_);
    if (verdict->is_lost) throw Error(text);
    log(LogLevel::warn, text);
  }
  return is_accepted;
}

Capabilities MuxLamella::capabilities(Pe pe) noexcept {
  if (is_near_[pe]) return near_->capabilities(pe);
  const Capabilities far = far_->capabilities(pe);
  return {.putter = far.putter != nullptr ? this : static_cast<NotifyingPutter*>(nullptr),
          .lender = far.lender != nullptr ? this : static_cast<Lender*>(nullptr),
          .is_network = true};
}

std::unique_ptr<Segment> MuxLamella::lend(std::span<std::byte> bytes) {
  const Pe any = 0;  // a network has one lender for all
  return std::make_unique<MuxSegment>(bytes.data(), nullptr,
                                      far_->capabilities(any).lender->lend(bytes));
}

void MuxLamella::put_notify(const PrivateBytes& bytes, Completion& completion, std::uint64_t header,
                            const CompletionData& payload) {
  wake_sleeper();
  if (!addresses_.knows_or_asks(bytes.pe))
    return waiting_puts_.push_back({bytes, &completion, header, payload});
  far_->capabilities(bytes.pe).putter->put_notify(bytes, completion, header, payload);
  ++counters_.network_commands;
  counters_.network_transfer_bytes += bytes.local.size();
}

// What a network has accepted may need polling that no event will ask for, and its promise to wake
// the sleeper was made before this operation.
void MuxLamella::wake_sleeper() noexcept {
  if (std::exchange(armed_, false)) doorbell_.ring();
}

bool MuxLamella::poll(CommandSink& sink) {
  sink_ = &sink;
  const bool early = early_.deliver(sink);
  return poll_both() || early;
}

bool MuxLamella::poll_early() {
  const bool any = poll_both();
  counters_ = {};
  return any;
}

bool MuxLamella::poll_both() {
  const bool near = near_ && near_->poll(*this);
  const bool far = far_->poll(*this);
  return (has_own_work() && advance_own_work()) || near || far;
}

bool MuxLamella::has_own_work() const noexcept {
  const CardAtomics* const atomics = atomics_;
  return addresses_.is_busy() || !pings_.empty() || ponged_ ||
         (atomics != nullptr && atomics->is_busy());
}

bool MuxLamella::advance_own_work() {
  addresses_.advance(*this);
  for (const WaitingPut& put : std::exchange(waiting_puts_, {}))
    put_notify(put.bytes, *put.completion, put.header, put.payload);
  std::erase_if(pings_, [this](const auto& ping) { return send(ping.first, ping.second, {}); });
  if (const std::optional<Pe> pe = std::exchange(ponged_, {})) device_ = path_to(*pe).device;
  CardAtomics* const atomics = atomics_;
  return atomics != nullptr && atomics->poll(*this);
}

void MuxLamella::on_command(Pe source, std::uint64_t header, Bytes payload) {
  if (header >> 16 == AddressBook::header >> 16 && (header & 0xff) == 0xff) [[unlikely]] {
    return on_own_command(source, header, payload);
  }
  sink_ != nullptr ? sink_->on_command(source, header, payload)
                   : early_.push(source, header, payload);
}

void MuxLamella::on_own_command(Pe source, std::uint64_t header, Bytes payload) {
  if (header == AddressBook::header) addresses_.on_command(source, payload);
  if (header == ping_header) pings_.emplace_back(source, pong_header);
  if (header == pong_header) ponged_ = source;
  if (header == CardAtomics::header) atomics_.load()->on_command(source, payload);
}

// A card may retry for ever, and RxM drops the error of a message that it was given to inject.
void MuxLamella::check_link() {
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

void MuxLamella::prepare_to_arm() {
  check_link();
  if (near_) near_->prepare_to_arm();
}

// No network is trusted to wake a sleeper: UCX loses wake-ups while it connects, for one.
Lamella::Rest MuxLamella::arm() {
  armed_ = true;
  if (!early_.empty()) return Rest::none;
  return std::min({near_ ? near_->arm() : Rest::sound, far_->arm(),
                   has_own_work() ? Rest::brief : Rest::light});
}

void MuxLamella::disarm() noexcept {
  armed_ = false;
  if (near_) near_->disarm();
}

void MuxLamella::add_counters(Stats& stats) const noexcept {
  if (near_) near_->add_counters(stats);
  stats.network_commands += counters_.network_commands;
  stats.network_transfer_bytes += counters_.network_transfer_bytes;
}

}  // namespace lamellar::detail
