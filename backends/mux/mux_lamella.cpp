#include "backends/mux/mux_lamella.hpp"

#include <algorithm>
#include <utility>

#include <lamellar/error.hpp>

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

MuxLamella::MuxLamella(std::unique_ptr<Lamella> near, std::span<const Pe> near_pes,
                       std::unique_ptr<NetworkLamella> far, const Grid& grid, Pe my_pe,
                       const Doorbell& doorbell)
    : near_(std::move(near)),
      far_(std::move(far)),
      doorbell_(doorbell),
      uses_far_(near_pes.size() < grid.num_pes()),
      is_near_(grid.num_pes()),
      addresses_(grid, my_pe, *far_) {
  for (const Pe pe : near_pes) is_near_[pe] = true;
}

std::unique_ptr<Segment> MuxLamella::expose(const HeapBlock& block) {
  return std::make_unique<MuxSegment>(block.data(), near_ ? near_->expose(block) : nullptr,
                                      uses_far_ ? far_->expose(block) : nullptr);
}

std::byte* MuxLamella::map(Pe pe, std::string_view key) {
  return is_near_[pe] ? near_->map(pe, MuxSegment::part_of(key, true)) : nullptr;
}

bool MuxLamella::transfer(const Transfer& transfer, Completion& completion) {
  const bool near = is_near_[transfer.pe];
  const auto& local = static_cast<const MuxSegment&>(*transfer.local);
  Transfer routed = transfer;
  routed.remote_key = MuxSegment::part_of(transfer.remote_key, near);
  routed.local = (near ? local.near : local.far).get();
  if (near) return near_->transfer(routed, completion);
  wake_sleeper();
  if (!addresses_.knows_or_asks(transfer.pe) || !far_->transfer(routed, completion)) return false;
  counters_.network_transfer_bytes += transfer.size;
  return true;
}

bool MuxLamella::send(Pe pe, std::uint64_t header, Bytes payload) {
  if (is_near_[pe]) return near_->send(pe, header, payload);
  wake_sleeper();
  if (!addresses_.knows_or_asks(pe) || !far_->send(pe, header, payload)) return false;
  ++counters_.network_commands;
  return true;
}

Capabilities MuxLamella::capabilities(Pe pe) noexcept {
  if (is_near_[pe]) return {.copier = near_->capabilities(pe).copier};
  if (far_->capabilities(pe).putter == nullptr) return {};
  return {.putter = this};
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
  if (!uses_far_) return near_->poll(sink);
  sink_ = &sink;
  const bool near = near_ && near_->poll(*this);
  const bool far = far_->poll(*this);
  if (addresses_.is_busy()) [[unlikely]] {
    addresses_.advance(*this);
    for (const WaitingPut& put : std::exchange(waiting_puts_, {}))
      put_notify(put.bytes, *put.completion, put.header, put.payload);
  }
  return near || far;
}

void MuxLamella::on_command(Pe source, std::uint64_t header, Bytes payload) {
  if (header == AddressBook::header) [[unlikely]] {
    return addresses_.on_command(source, payload);
  }
  sink_->on_command(source, header, payload);
}

Lamella::Rest MuxLamella::arm() {
  armed_ = true;
  return std::min({near_ ? near_->arm() : Rest::sound, uses_far_ ? far_->arm() : Rest::sound,
                   addresses_.is_busy() ? Rest::brief : Rest::sound});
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
