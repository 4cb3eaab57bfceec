#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "backends/owned.hpp"

// What the parts of the UCX plug-in share.
namespace lamellar::detail::ucx {

inline void check(ucs_status_t status, std::string_view action) {
  if (status != UCS_OK)
    throw Error(fmt::format("ucx cannot {}: {}", action, ucs_status_string(status)));
}

enum MessageId : std::uint8_t { command_id, put_id, put_ack_id };

inline void set_handler(ucp_worker_h worker, MessageId id, void* argument,
                        ucp_am_recv_callback_t callback) {
  ucp_am_handler_param_t handler{};
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                       UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
  handler.id = id;
  handler.flags = UCP_AM_FLAG_WHOLE_MSG;
  handler.cb = callback;
  handler.arg = argument;
  check(ucp_worker_set_am_recv_handler(worker, &handler), "receive active messages");
}

/// Each transport on each device, for `lamellar-info`.
std::vector<std::string> list_devices();

/// What UCX has chosen for an endpoint.
struct Lanes {
  std::string transport;  ///< Of its active messages.
  std::string device;
  bool is_all_tcp = true;  ///< UCX then emulates puts and gets by active messages.
};

Lanes lanes_of(ucp_ep_h endpoint);

/// The network devices that a context has opened, with commas between them.
std::string devices_of(ucp_context_h context);

}  // namespace lamellar::detail::ucx
