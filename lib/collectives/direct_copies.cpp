#include "lib/collectives/direct_copies.hpp"

#include <algorithm>
#include <utility>

#include "lib/collectives/sizes.hpp"
#include "lib/collectives/step_batch.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {
namespace {

template <class Block>
Block block_of(const std::vector<Block>& blocks, Pe rank) {
  return blocks[blocks.size() == 1 ? 0 : rank];
}

}  // namespace

DirectCopies::DirectCopies(TeamState& team, std::span<std::byte> elements, const Bulk& bulk)
    : DirectCopies(team, {{elements}, {elements}}, elements.size() / bulk.count, bulk) {}

DirectCopies::DirectCopies(TeamState& team, Memory memory, std::size_t element_size,
                           const Bulk& bulk)
    : team_state_(team),
      rma_(team.attribute<Rma>()),
      memory_(std::move(memory)),
      element_size_(element_size),
      landing_size_(std::min(bulk.count, bulk.segment * Bulk::direct_segments) * element_size_),
      staging_(rma_, std::min(bulk.count, bulk.staged_segment) * element_size_) {}

void DirectCopies::reserve(const Plan& plan) {
  for (const Round& round : plan) {
    for (const SendRecv& move : round.sends) {
      if (move.way == SendKind::staged) staging_.reserve(team_state_.world_pes[move.peer]);
    }
  }
}

void DirectCopies::send(const SendRecv& move, const Step& step) {
  const Pe pe = team_state_.world_pes[move.peer];
  if (!std::exchange(has_begun_, true)) own_step_ = step_completion_data(team_state_, step);
  if (rma_.merges_registrations(pe) && !std::exchange(has_registered_, true)) {
    register_whole({memory_.from.begin(), memory_.from.end()}, Transfer::Direction::get);
    register_whole(memory_.to, Transfer::Direction::put);
  }
  if (move.slice.size() != 0) rma_.count_direct(pe, move.slice.size() * element_size_);
  if (move.way == SendKind::staged)
    return send_plain_step(team_state_, pe, step, staging_.write(pe, source_of(move)));
  if (move.merge != Merge::replace && !landing_)
    landing_ = std::make_unique_for_overwrite<std::byte[]>(landing_size_);
  if (move.way == SendKind::lends) {
    const bool is_read = rma_.direct_copy_mode(pe) == DirectCopyMode::copy;
    const Bytes lent =
        is_read ? block_of(memory_.to, move.peer) : block_of(memory_.from, move.peer);
    const Addresses own{reinterpret_cast<std::uintptr_t>(lent.data()),
                        reinterpret_cast<std::uintptr_t>(landing_.get())};
    return send_plain_step(team_state_, pe, step, std::as_bytes(std::span(&own, 1)));
  }
  if (move.way == SendKind::put && move.slice.size() != 0) {
    const PrivateBytes bytes = bytes_of(move, source_of(move));
    if (rma_.direct_copy_mode(pe) == DirectCopyMode::put_notify) {
      ++unread_;
      rma_.put_notify(bytes, *this, step_completion_data(team_state_, step));
      return team_state_.attribute<Messenger>().executor().rouse_progress_thread();
    }
    rma_.copy(Transfer::Direction::put, bytes);
  }
  send_plain_step(team_state_, pe, step);
}

void DirectCopies::receive(const SendRecv& move, Reader& value, Collective& collective) {
  if (move.way == SendKind::lends) {
    value.read(&peers_[move.peer], sizeof(Addresses));
  } else if (move.way == SendKind::staged) {
    const Pe pe = team_state_.world_pes[move.peer];
    if (move.merge == Merge::replace) return staging_.read_into(pe, value, target_of(move));
    Reader staged(staging_.read(pe, value));
    collective.merge(staged, move.slice, move.merge);
  } else if (move.way == SendKind::get) {
    rma_.copy(Transfer::Direction::get, bytes_of(move, target_of(move)));
  } else if (move.merge != Merge::replace) {
    Reader landed({landing_.get(), landing_size_});
    collective.merge(landed, move.slice, move.merge);
  }
}

Bytes DirectCopies::source_of(const SendRecv& move) const {
  return block_of(memory_.to, move.peer)
      .subspan(move.slice.begin * element_size_, move.slice.size() * element_size_);
}

std::span<std::byte> DirectCopies::target_of(const SendRecv& move) const {
  return block_of(memory_.from, move.peer)
      .subspan(move.slice.begin * element_size_, move.slice.size() * element_size_);
}

PrivateBytes DirectCopies::bytes_of(const SendRecv& move, Bytes own) const {
  const Addresses& peer = peers_.at(move.peer);
  const std::size_t offset = move.slice.begin * element_size_;
  return {team_state_.world_pes[move.peer],
          move.merge != Merge::replace ? peer.landing : peer.elements + offset,
          {const_cast<std::byte*>(own.data()), own.size()}};
}

// Piece by piece, the time to register would grow with the square of the size. Blocks that are less
// than a page apart count as one.
void DirectCopies::register_whole(std::vector<Bytes> blocks, Transfer::Direction direction) {
  const auto address = [](Bytes bytes) { return reinterpret_cast<std::uintptr_t>(bytes.data()); };
  std::erase_if(blocks, [](Bytes block) { return block.empty(); });
  std::ranges::sort(blocks, {}, address);
  for (auto block = blocks.begin(); block != blocks.end();) {
    const Bytes first = *block;
    std::size_t size = first.size();
    for (; block != blocks.end() && address(*block) < address(first) + size + page_size(); ++block)
      size = std::max(size, address(*block) + block->size() - address(first));
    if (size <= Bulk::direct_segments * segment_bytes) continue;
    ++unread_;
    rma_.cache_registration({const_cast<std::byte*>(first.data()), size}, direction, *this);
    team_state_.attribute<Messenger>().executor().rouse_progress_thread();
  }
}

// Under the channel's lock, so the rest is left to a message.
void DirectCopies::on_complete() noexcept { rma_.complete_later(own_step_); }

}  // namespace lamellar::detail
