#include "backends/ucx/am_puts.hpp"

#include <algorithm>
#include <cstring>

#include <lamellar/detail/support/codec.hpp>

#include "backends/ucx/ucx.hpp"

namespace lamellar::detail::ucx {
namespace {

void begin_round(Operation& operation, std::size_t size) noexcept {
  operation.head.put = operation.number;
  operation.head.round_size = size;
  operation.head.operation = operation.index;
}

/// Sends the next bytes. `head` must stay until they have left.
void send_piece(Operation& operation, PutHead& head, std::size_t size, unsigned flags) noexcept {
  head.address = operation.remote;
  const ucp_request_param_t ending = operation.ending(with_flags(flags));
  operation.add_request(ucp_am_send_nbx(operation.endpoint, put_id, &head, sizeof head,
                                        operation.local.data(), size, &ending));
  operation.remote += size;
  operation.local = operation.local.subspan(size);
}

void notify(Operation& operation) noexcept {
  operation.arrivals->push(operation.head.source, operation.head.header, operation.head.payload);
}

void acknowledge(Operation& operation, ucp_ep_h source) noexcept {
  const std::uint32_t& theirs = operation.head.operation;
  const ucp_request_param_t ending = operation.ending();
  operation.add_request(
      ucp_am_send_nbx(source, put_ack_id, &theirs, sizeof theirs, nullptr, 0, &ending));
}

}  // namespace

void put_whole(Operation& operation) noexcept {
  begin_round(operation, operation.local.size());
  send_piece(operation, operation.head, operation.local.size(), 0);
}

void put_by_pieces(Operation& operation) noexcept {
  if (operation.local.empty()) return;
  begin_round(operation, std::min(operation.local.size(), largest_round));
  PutHead round = operation.head;
  if (round.round_size != operation.local.size()) round.has_command = 0;
  if (round.has_command == 0) ++operation.pending;  // for the acknowledgement
  operation.next_step = put_by_pieces;
  PutHead* head = operation.piece_heads.data();
  for (std::size_t left = round.round_size; left != 0; ++head) {
    const std::size_t packets = std::max<std::size_t>(left / 4 * 3 / packet_size, 1);
    const std::size_t size = std::min({left, packets * packet_size, largest_piece});
    send_piece(operation, *head = round, size, UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_REPLY);
    left -= size;
  }
}

void PutReceiver::listen(ucp_worker_h worker) {
  worker_ = worker;
  set_handler(worker, put_id, this,
              [](void* self, const void* header, std::size_t /*header_size*/, void* data,
                 std::size_t size, const ucp_am_recv_param_t* how) noexcept {
                const auto head = load_bytes<PutHead>(static_cast<const std::byte*>(header));
                return static_cast<PutReceiver*>(self)->on_piece(head, data, size, *how);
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

ucs_status_t PutReceiver::on_piece(const PutHead& head, void* data, std::size_t size,
                                   const ucp_am_recv_param_t& how) {
  void* const place = reinterpret_cast<void*>(head.address);  // NOLINT(*-no-int-to-ptr)
  Operation& operation = operations_.begin(head.source, "receive from");
  operation.head = head;
  operation.arrivals = &arrivals_;
  if ((how.recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) {
    operation.next_step = notify;
    ucp_request_param_t ending = operation.ending();
    ending.cb.recv_am = [](void* request, ucs_status_t status, std::size_t /*size*/, void* landed) {
      Operation::on_request_end(request, status, landed);
    };
    ucs_status_ptr_t request = ucp_am_recv_data_nbx(worker_, data, place, size, &ending);
    if (!UCS_PTR_IS_PTR(request)) operations_.end(operation, UCS_PTR_STATUS(request));
    return UCS_INPROGRESS;
  }
  std::memcpy(place, data, size);
  if (ends_round(head, size))
    head.has_command != 0 ? notify(operation) : acknowledge(operation, how.reply_ep);
  operations_.end(operation, UCS_OK);
  return UCS_OK;
}

/// Counts a piece that has landed. Those of a round may come in any order.
bool PutReceiver::ends_round(const PutHead& head, std::size_t size) {
  if (size == head.round_size) return true;
  const std::pair round(head.source, head.put);
  return (landed_[round] += size) == head.round_size && landed_.erase(round) != 0;
}

}  // namespace lamellar::detail::ucx
