#include "lib/collectives/direct_moves.hpp"

#include <algorithm>
#include <utility>

#include "lib/collectives/step_batch.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {

DirectMoves::DirectMoves(Group& group, std::span<std::byte> elements, const Bulk& bulk)
    : group_(group),
      channel_(group.messenger->channel()),
      elements_(elements),
      element_size_(elements.size() / bulk.count),
      landing_size_(std::min(bulk.count, bulk.segment * Bulk::direct_segments) * element_size_) {}

void DirectMoves::send(const Move& move, const Step& step) {
  const Pe pe = group_.world_pes[move.peer];
  if (!std::exchange(has_begun_, true)) own_step_ = step_note(group_, step);
  if (move.merge != Merge::replace && !landing_)
    landing_ = std::make_unique_for_overwrite<std::byte[]>(landing_size_);
  if (move.way == Way::lends) {
    const Addresses own{reinterpret_cast<std::uintptr_t>(elements_.data()),
                        reinterpret_cast<std::uintptr_t>(landing_.get())};
    return send_plain_step(group_, pe, step, std::as_bytes(std::span(&own, 1)));
  }
  if (move.slice.size() != 0) channel_.count_direct(pe, move.slice.size() * element_size_);
  if (move.way == Way::put && move.slice.size() != 0) {
    if (channel_.route(pe) == Route::deposit) {
      ++unread_;
      channel_.deposit(bytes_of(move), *this, step_note(group_, step));
      return group_.messenger->executor().rouse_standby();
    }
    channel_.copy(Transfer::Direction::put, bytes_of(move));
  }
  send_plain_step(group_, pe, step);
}

void DirectMoves::receive(const Move& move, Reader& value, Collective& collective) {
  if (move.way == Way::lends) {
    value.read(&peers_[move.peer], sizeof(Addresses));
  } else if (move.way == Way::get) {
    channel_.copy(Transfer::Direction::get, bytes_of(move));
  } else if (move.merge != Merge::replace) {
    Reader landed({landing_.get(), landing_size_});
    collective.merge(landed, move.slice, move.merge);
  }
}

PrivateBytes DirectMoves::bytes_of(const Move& move) const {
  const Addresses& peer = peers_.at(move.peer);
  const std::size_t offset = move.slice.begin * element_size_;
  return {group_.world_pes[move.peer],
          move.merge != Merge::replace ? peer.landing : peer.elements + offset,
          elements_.subspan(offset, move.slice.size() * element_size_)};
}

// Under the channel's lock, so the rest is left to a message.
void DirectMoves::on_complete() noexcept {
  or_fail([this] { channel_.loop_back(own_step_); });
}

}  // namespace lamellar::detail
