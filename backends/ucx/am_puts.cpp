#include "backends/ucx/am_puts.hpp"

#include <algorithm>
#include <cstring>

#include <lamellar/detail/support/codec.hpp>

#include "backends/ucx/ucx.hpp"

namespace lamellar::detail::ucx {
namespace {

/// Sends the next bytes. `head` must stay until they have left.
void send_piece(Operation& operation, PutHead& head, std::size_t size) noexcept {
  head.address = operation.remote;
  const ucp_request_param_t ending =
      operation.ending(with_flags(UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_REPLY));
  operation.add_request(ucp_am_send_nbx(operation.endpoint, put_id, &head, sizeof head,
                                        operation.local.data(), size, &ending));
  operation.remote += size;
  operation.local = operation.local.subspan(size);
}

void acknowledge(Operation& operation, ucp_ep_h source) noexcept {
  const std::uint32_t& theirs = operation.head.operation;
  const ucp_request_param_t ending = operation.ending();
  operation.add_request(
      ucp_am_send_nbx(source, put_ack_id, &theirs, sizeof theirs, nullptr, 0, &ending));
}

}  // namespace

void put_by_pieces(Operation& operation) noexcept {
  if (operation.local.empty()) return;
  PutHead round = operation.head;
  round.put = operation.number;
  round.round_size = std::min(operation.local.size(), largest_round);
  round.operation = operation.index;
  if (round.round_size != operation.local.size()) round.has_command = 0;
  if (round.has_command == 0) ++operation.pending;  // for the acknowledgement
  operation.next_step = put_by_pieces;
  PutHead* head = operation.piece_heads.data();
  for (std::size_t left = round.round_size; left != 0; ++head) {
    const std::size_t packets = std::max<std::size_t>(left / 4 * 3 / packet_size, 1);
    const std::size_t size = std::min({left, packets * packet_size, largest_piece});
    send_piece(operation, *head = round, size);
    left -= size;
  }
}

void PutReceiver::listen(ucp_worker_h worker) {
  set_handler(worker, put_id, this,
              [](void* self, const void* header, std::size_t /*header_size*/, void* data,
                 std::size_t size, const ucp_am_recv_param_t* how) noexcept {
                const auto head = load_bytes<PutHead>(static_cast<const std::byte*>(header));
                const Bytes piece(static_cast<const std::byte*>(data), size);
                static_cast<PutReceiver*>(self)->on_piece(head, piece, how->reply_ep);
                return UCS_OK;
              });
  set_handler(worker, put_ack_id, &operations_,
              [](void* argument, const void* header, std::size_t /*header_size*/, void* /*data*/,
                 std::size_t /*size*/, const ucp_am_recv_param_t* /*how*/) noexcept {
                auto& operations = *static_cast<Operations*>(argument);
                const auto index = load_bytes<std::uint32_t>(static_cast<const std::byte*>(header));
                operations.end(operations.at(index), UCS_OK);
                return UCS_OK;
              });
}

void PutReceiver::on_piece(const PutHead& head, Bytes piece, ucp_ep_h source) {
  void* const place = reinterpret_cast<void*>(head.address);  // NOLINT(*-no-int-to-ptr)
  std::memcpy(place, piece.data(), piece.size());
  if (!ends_round(head, piece.size())) return;
  if (head.has_command != 0) return arrivals_.push(head.source, head.header, head.payload);
  Operation& operation = operations_.begin(head.source, "receive from");
  operation.head = head;
  acknowledge(operation, source);
  operations_.end(operation, UCS_OK);
}

/// Counts a piece that has landed. Those of a round may come in any order.
bool PutReceiver::ends_round(const PutHead& head, std::size_t size) {
  if (size == head.round_size) return true;
  const std::pair round(head.source, head.put);
  return (landed_[round] += size) == head.round_size && landed_.erase(round) != 0;
}

}  // namespace lamellar::detail::ucx
