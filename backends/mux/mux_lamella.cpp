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
                       std::unique_ptr<Lamella> far, std::size_t num_pes)
    : near_(std::move(near)), far_(std::move(far)), is_near_(num_pes) {
  for (const Pe pe : near_pes) is_near_[pe] = true;
}

std::unique_ptr<Segment> MuxLamella::expose(const HeapBlock& block) {
  return std::make_unique<MuxSegment>(block.data(), near_ ? near_->expose(block) : nullptr,
                                      far_->expose(block));
}

std::unique_ptr<Segment> MuxLamella::expose_within_host(const HeapBlock& block) {
  return std::make_unique<MuxSegment>(block.data(), near_->expose(block), nullptr);
}

std::unique_ptr<Segment> MuxLamella::register_local(std::span<std::byte> bytes,
                                                    Transfer::Direction direction) {
  return std::make_unique<MuxSegment>(bytes.data(),
                                      near_ ? near_->register_local(bytes, direction) : nullptr,
                                      far_->register_local(bytes, direction));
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
  if (!far_->transfer(routed, completion)) return false;
  network_transfer_bytes_ += transfer.size;
  return true;
}

bool MuxLamella::send(Pe pe, std::uint64_t header, Bytes payload) {
  if (is_near_[pe]) return near_->send(pe, header, payload);
  if (!far_->send(pe, header, payload)) return false;
  ++network_commands_;
  return true;
}

Capabilities MuxLamella::capabilities(Pe pe) noexcept {
  if (is_near_[pe]) return near_->capabilities(pe);
  const Capabilities far = far_->capabilities(pe);
  return {.putter = far.putter != nullptr ? this : static_cast<NotifyingPutter*>(nullptr),
          .lender = far.lender != nullptr ? this : static_cast<Lender*>(nullptr),
          .merges_registrations = far.merges_registrations,
          .is_network = true};
}

std::unique_ptr<Segment> MuxLamella::lend(std::span<std::byte> bytes) {
  const Pe any = 0;  // a network has one lender for all
  return std::make_unique<MuxSegment>(bytes.data(), nullptr,
                                      far_->capabilities(any).lender->lend(bytes));
}

void MuxLamella::put_notify(const PrivateBytes& bytes, Completion& completion, std::uint64_t header,
                            const CompletionData& payload) {
  far_->capabilities(bytes.pe).putter->put_notify(bytes, completion, header, payload);
  ++network_commands_;
  network_transfer_bytes_ += bytes.local.size();
}

bool MuxLamella::poll(CommandSink& sink) {
  const bool near = near_ && near_->poll(sink);
  return far_->poll(sink) || near;
}

void MuxLamella::prepare_to_arm() {
  if (near_) near_->prepare_to_arm();
  far_->prepare_to_arm();
}

Lamella::Rest MuxLamella::arm() {
  return std::min(near_ ? near_->arm() : Rest::sound, far_->arm());
}

void MuxLamella::disarm() noexcept {
  if (near_) near_->disarm();
  far_->disarm();
}

void MuxLamella::add_counters(Stats& stats) const noexcept {
  if (near_) near_->add_counters(stats);
  stats.network_commands += network_commands_;
  stats.network_transfer_bytes += network_transfer_bytes_;
}

}  // namespace lamellar::detail
